// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/memory/backing.hpp>

#include <CLI/CLI.hpp>

#include <csignal>
#include <future>
#include <thread>

namespace {

using namespace rflush;
using program::report;

struct Arguments {
    bench::Job job;
    std::string address;
    std::uint16_t port = default_port;
    bool listen = false;
    bool local = false;
    bool global = false;
    std::string path;
    std::vector<std::string> allow;
    std::uint64_t memory_size = std::uint64_t{4} << 20;
    unsigned int retransmit_after = 60;
    std::vector<std::string> operations{"write-flush"};
    std::vector<std::uint64_t> sizes{64, 4096, 65536};
    std::vector<std::uint64_t> depths{1};
    std::vector<std::uint64_t> qps{1};
};

void describe(CLI::App& app, Arguments& to) {
    const auto up_to = [](std::uint64_t most) {
        return CLI::Range(std::uint64_t{1}, most).description("");
    };
    app.description("Measures latency and throughput, and verifies the data. Lists take commas.");
    app.add_option("-s,--server", to.address, "The server's address")->required();
    app.add_option("-p,--port", to.port, "For RDMA and for TCP")->capture_default_str();
    auto* listen = app.add_flag("--listen", to.listen, "Be the server");
    app.add_flag("--local", to.local, "Be both ends")->excludes(listen);
    program::add_path(app, "--overwrite", to.path,
                      "Serve this DAX node or file, destroying its contents [RAM]");
    program::add_allow(app, to.allow)->needs(listen);
    program::add_key_file(app, to.job.connection.key, "The same at both ends");
    program::add_size(app, "--memory-size", to.memory_size, "How much to serve [4M]");
    app.add_option("--source", to.job.connection.source, "The client's address, and so its device");
    app.add_option("--op", to.operations, "What to measure [write-flush]")
        ->delimiter(',')
        ->check(CLI::IsMember(
            {"write-flush", "write-read", "write-send", "write", "read", "send", "append", "tcp"}));
    program::add_sizes(app, "--size", to.sizes, "Bytes in an operation [64,4K,64K]")
        ->check(CLI::Range(std::uint64_t{sizeof(bench::Stamp)}, std::uint64_t{1} << 30)
                    .description(""));
    app.add_option("--depth", to.depths, "Operations in flight [1]")
        ->delimiter(',')
        ->check(up_to(4096));
    app.add_option("--qps", to.qps, "Connections, used in turn [1]")
        ->delimiter(',')
        ->check(up_to(100'000));
    app.add_option("--count", to.job.count, "Operations to time")
        ->check(up_to(100'000'000))
        ->capture_default_str();
    app.add_flag("--global", to.global, "Flush for global visibility, which RAM has too");
    app.add_flag("--raw", to.job.raw, "Call libibverbs, not rflush");
    app.add_option("--regions", to.job.regions, "Regions at each end, used in turn [1]")
        ->check(up_to(100'000));
    app.add_flag("--on-demand", to.job.on_demand, "The server's regions are paged on demand");
    app.add_flag("--busy", to.job.busy, "Report this machine's CPU time too");
    program::add_size(app, "--offset", to.job.offset, "Keeps simultaneous clients apart [0]");
    app.add_option("--retransmit-after", to.retransmit_after, "In milliseconds")
        ->capture_default_str();
}

void print(const bench::Job& job, const bench::Result& result, bool first) {
    const auto percentile = [&](std::size_t per_mille) {
        return static_cast<std::uint64_t>(
            result.latencies[(job.count - 1) * per_mille / 1000].count());
    };
    const auto micro = [&](std::size_t per_mille) {
        return static_cast<double>(percentile(per_mille)) / 1e3;
    };
    const double each =
        static_cast<double>((result.end - result.start).count()) / static_cast<double>(job.count);
    const double megabytes = static_cast<double>(job.size) / each * 1e3;
    if (first && !program::wants_json()) {
        report("operation       size depth   qps       op/s      MB/s     p50 us     p99 us   "
               "p99.9 us",
               {});
    }
    report(fmt::format("{:<11} {:>8} {:>5} {:>5} {:>10.0f} {:>9.2f} {:>10.1f} {:>10.1f} {:>10.1f}",
                       job.operation, job.size, job.depth, job.qps, 1e9 / each, megabytes,
                       micro(500), micro(990), micro(999)),
           {{"op", job.operation},
            {"size", job.size},
            {"depth", job.depth},
            {"qps", job.qps},
            {"regions", job.regions},
            {"raw", job.raw},
            {"count", job.count},
            {"ns_per_op", each},
            {"mb_per_s", megabytes},
            {"p50_ns", percentile(500)},
            {"p99_ns", percentile(990)},
            {"p999_ns", percentile(999)},
            {"max_ns", percentile(1000)},
            {"start_ns", static_cast<std::uint64_t>(result.start.count())},
            {"end_ns", static_cast<std::uint64_t>(result.end.count())}});
    if (job.busy) {
        const double busy =
            static_cast<double>(result.busy.count()) / static_cast<double>(job.count);
        report(fmt::format("  CPU time: {:.1f} us per operation", busy / 1e3),
               {{"busy_ns_per_op", busy}});
    }
}

void measure_all(const Arguments& given, bench::Job job) {
    bool first = true;
    for (const std::string& operation : given.operations) {
        job.operation = operation;
        for (const std::uint64_t size : given.sizes) {
            job.size = size;
            for (const std::uint64_t depth : given.depths) {
                job.depth = depth;
                for (const std::uint64_t qps : given.qps) {
                    job.qps = qps;
                    print(job, bench::measure(job), std::exchange(first, false));
                }
            }
        }
    }
}

/// As bench::serve(), but a target that cannot start leaves its file as it was.
void run_target(Memory& memory, const Endpoint& endpoint, const ServerOptions& admission,
                const std::stop_token& stop, const std::function<void(std::uint16_t)>& listening) {
    bool started = false;
    try {
        bench::serve(memory, endpoint, admission, stop, [&](std::uint16_t port) {
            started = true;
            listening(port);
        });
    } catch (const Error&) {
        if (!started) {
            detail::Backing::of(memory).restore_file();
        }
        throw;
    }
}

void run(const Arguments& given) {
    std::signal(SIGPIPE, SIG_IGN); // a TCP peer may leave, and a target outlives its output
    bench::Job job = given.job;
    job.server = parse_endpoint(given.address, given.port);
    job.placement = given.global ? Placement::global : Placement::persistent;
    job.connection.retransmit_after = std::chrono::milliseconds(given.retransmit_after);
    if (!given.listen && !given.local) {
        if (!given.path.empty()) {
            detail::fail(detail::invalid_argument(), "--overwrite needs --listen or --local");
        }
        measure_all(given, job);
        return;
    }
    Memory memory = given.path.empty() ? Memory::ram(given.memory_size)
                                       : Memory::map(given.path, given.memory_size);
    const ServerOptions admission{.allow = given.allow, .key = job.connection.key};
    if (given.listen) {
        run_target(memory, job.server, admission, program::stop_on_signals(),
                   [&](std::uint16_t port) {
                       const auto [text, admits] =
                           program::describe_admission(admission, given.path.empty());
                       program::report_or_drop(fmt::format("listening on port {}; {}", port, text),
                                               {{"port", std::uint64_t{port}}, {"admits", admits}});
                   });
        return;
    }
    std::promise<std::uint16_t> port;
    const std::jthread server([&, endpoint = job.server](const std::stop_token& stop) {
        bool listening = false;
        try {
            run_target(memory, endpoint, admission, stop, [&](std::uint16_t bound) {
                listening = true;
                port.set_value(bound);
            });
        } catch (const Error&) {
            // After that, the client sees the failure for itself.
            if (!listening) {
                port.set_exception(std::current_exception());
            }
        }
    });
    job.server.port = port.get_future().get();
    measure_all(given, job);
}

} // namespace

int main(int argc, char** argv) {
    Arguments arguments;
    return program::main(
        argc, argv, [&](CLI::App& app) { describe(app, arguments); },
        [&] {
            run(arguments);
            return program::Exit::ok;
        });
}
