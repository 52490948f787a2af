// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <cmath>

namespace {

using namespace rflush;
using client::Arguments;
using program::add_size;
using program::Exit;

class CommandLine {
public:
    void describe(CLI::App& app) {
        app.description("Writes to, and reads from, the memory of an rdma_flush_server.\n"
                        "Without a command, tries a small exchange that overwrites nothing.");
        app.require_subcommand(0, 1);
        app.add_option("-s,--server", servers_, "HOST or HOST:PORT; repeat it for a log's replicas")
            ->required()
            ->allow_extra_args(false);
        app.add_option("-p,--port", port_, "For a server that names none")->capture_default_str();
        app.add_option("--source", given_.connection.source,
                       "The local address, and so the device");
        app.add_option("--method", method_, "Flush this way or fail [the best of both ends]")
            ->check(CLI::IsMember({"native", "read-after-write", "request"}));
        app.add_option("--timeout", timeout_, "Seconds to wait for the server")
            ->check(CLI::Range(0.001, 1e6).description(""))
            ->capture_default_str();
        given_.progress = isatty(STDERR_FILENO) != 0;
        app.add_flag("--progress,!--no-progress", given_.progress, "Show it [on a terminal]");
        describe_region_commands(app);
        describe_log_commands(app);
    }

    Exit run() {
        if (run_ == client::verify_file && given_.file.empty()) {
            run_ = client::verify_log;
        }
        if (servers_.size() > 1 && run_ != client::append && run_ != client::trim &&
            run_ != client::verify_log) {
            detail::fail(detail::invalid_argument(),
                         "only append, trim and verify without a file take several servers");
        }
        if (std::isnan(timeout_)) { // which passes any range check
            detail::fail(detail::invalid_argument(), "--timeout takes a number of seconds");
        }
        for (const std::string& server : servers_) {
            given_.servers.push_back(parse_endpoint(server, port_));
        }
        for (const Method method : {Method::native, Method::read_after_write, Method::request}) {
            if (to_string(method) == method_) {
                given_.connection.method = method;
            }
        }
        given_.connection.timeout =
            std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(timeout_));
        given_.placement = placement_ == "global" ? Placement::global : Placement::persistent;
        given_.whole_region = selectivity_ == "region";
        return run_(given_);
    }

private:
    using Command = Exit (*)(const Arguments&);

    CLI::App& command(CLI::App& app, const std::string& name, Command run,
                      const std::string& help) {
        return *app.add_subcommand(name, help)->callback([this, run] { run_ = run; });
    }

    void describe_region_commands(CLI::App& app) {
        command(app, "info", client::info, "Show the region's size and guarantees");

        CLI::App& put = command(app, "put", client::put, "Write a file to the region, and flush");
        put.add_option("file", given_.file, "- is the standard input")->required();
        put.add_option("--placement", placement_, "The guarantee")
            ->check(CLI::IsMember({"persistent", "global"}))
            ->capture_default_str();
        put.add_option("--selectivity", selectivity_, "Flush each piece, or the whole region once")
            ->check(CLI::IsMember({"range", "region"}))
            ->capture_default_str();
        put.add_flag("--force", given_.force, "Even if the region holds a log");

        CLI::App& get = command(app, "get", client::get, "Read from the region into a file");
        get.add_option("file", given_.file, "- is the standard output")->required();
        add_size(get, "--length", length_, "How much [up to the region's end]");
        get.callback([this, &get] {
            run_ = client::get;
            given_.length = get.count("--length") != 0 ? std::optional(length_) : std::nullopt;
        });

        CLI::App& verify =
            command(app, "verify", client::verify_file,
                    "Compare the region with a file; without one, check the log's replicas");
        verify.add_option("file", given_.file, "- is the standard input");

        for (CLI::App* one : {&put, &get, &verify}) {
            add_size(*one, "--offset", given_.offset, "Where in the region [0]");
        }
    }

    void describe_log_commands(CLI::App& app) {
        const auto positive = CLI::Range(std::uint64_t{1}, UINT64_MAX).description("");
        CLI::App& append =
            command(app, "append", client::append, "Append each line to the log, as a record");
        append.add_option("file", given_.file, "Without one, the standard input");
        append.add_option("--batch", given_.batch, "The most records in one commit")
            ->check(positive)
            ->capture_default_str();

        command(app, "read", client::read, "Print the log's records, one a line")
            .add_option("--from", given_.sequence, "The first one's number [the oldest]")
            ->check(positive);

        CLI::App& trim = command(app, "trim", client::trim, "Discard the log's oldest records");
        trim.add_option("first", given_.sequence, "The first record to keep")->required();

        for (CLI::App* one : {&append, &trim}) {
            one->add_option("--epoch", given_.epoch, "This writer's [one above the last writer's]")
                ->check(positive);
        }
        command(app, "erase", client::erase, "Make the region blank, ready for a new log")
            .add_flag("--force", given_.force, "Confirm that what it holds can go")
            ->required();
    }

    Arguments given_;
    Command run_ = client::exchange;
    std::vector<std::string> servers_;
    std::uint16_t port_ = default_port;
    std::string method_;
    std::string placement_ = "persistent";
    std::string selectivity_ = "range";
    std::uint64_t length_ = 0;
    double timeout_ = 30;
};

} // namespace

int main(int argc, char** argv) {
    CommandLine line;
    return program::main(
        argc, argv, [&](CLI::App& app) { line.describe(app); }, [&] { return line.run(); });
}
