// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include <rflush/etcd.hpp>

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <cmath>

namespace {

using namespace rflush;
using client::Arguments;
using program::add_size;
using program::Exit;
namespace cluster = client::cluster;

/// An option that takes a number of seconds, and rounds it up.
template <class Duration>
CLI::Option* add_seconds(CLI::App& app, const std::string& name, Duration& time,
                         const std::string& help) {
    using Seconds = std::chrono::duration<double>;
    const auto set = [name, &time](double seconds) {
        if (std::isnan(seconds)) { // which passes any range check
            detail::fail(detail::invalid_argument(), "{} takes a number of seconds", name);
        }
        time = std::chrono::ceil<Duration>(Seconds(seconds));
    };
    return app.add_option_function<double>(name, set, help)
        ->check(CLI::Range(0.001, 1e6).description(""))
        ->default_str(fmt::format("{:g}", Seconds(time).count()));
}

CLI::Validator positive() {
    return CLI::Range(std::uint64_t{1}, UINT64_MAX).description("");
}

void refuse_if(bool wrong, std::string_view reason) {
    if (wrong) {
        throw CLI::ValidationError(std::string(reason));
    }
}

class CommandLine {
public:
    void describe(CLI::App& app) {
        app.description("Writes to, and reads from, the memory of an rdma_flush_server.\n"
                        "Without a command, tries a small exchange that overwrites nothing.");
        app.require_subcommand(0, 1);
        app.add_option("-s,--server", servers_, "HOST or HOST:PORT; repeat it for a log's replicas")
            ->allow_extra_args(false);
        app.add_option("-p,--port", port_, "For a server that names none")->capture_default_str();
        app.add_option("--source", given_.connection.source,
                       "The local address, and so the device");
        program::add_key_file(app, given_.connection.key, "For servers that require a key");
        app.add_option("--method", method_, "Flush this way or fail [the best of both ends]")
            ->check(CLI::IsMember({"native", "read-after-write", "request"}));
        add_seconds(app, "--timeout", given_.connection.timeout, "Seconds to wait for the server");
        given_.progress = isatty(STDERR_FILENO) != 0;
        app.add_flag("--progress,!--no-progress", given_.progress, "Show it [on a terminal]");
        describe_etcd_options(app);
        describe_region_commands(app);
        describe_log_commands(app);
    }

    Exit run() {
        if (command_.plain == client::verify_file && given_.file.empty()) {
            command_ = {client::verify_log, cluster::verify, true};
        }
        check_usage();
        for (const std::string& server : servers_) {
            given_.servers.push_back(parse_endpoint(server, port_));
        }
        for (const Method method : {Method::native, Method::read_after_write, Method::request}) {
            if (to_string(method) == method_) {
                given_.connection.method = method;
            }
        }
        given_.placement = placement_ == "global" ? Placement::global : Placement::persistent;
        given_.whole_region = selectivity_ == "region";
        if (etcd_.endpoints.empty()) {
            return command_.plain(given_);
        }
        given_.coordinator = etcd_coordinator(name_, etcd_);
        given_.cluster.replicas = given_.servers;
        given_.cluster.connection = given_.connection;
        given_.cluster.on_notice = program::notice;
        return command_.with_etcd(given_);
    }

private:
    struct Command {
        Exit (*plain)(const Arguments&) = nullptr;
        Exit (*with_etcd)(const Arguments&) = nullptr;
        bool takes_several_servers = false;
    };

    void check_usage() const {
        if (etcd_.endpoints.empty()) {
            refuse_if(command_.plain == nullptr, "move needs --etcd; without it, append nothing to "
                                                 "the old and the new replicas together");
            refuse_if(given_.follow, "--follow needs --etcd: a writer without it does not tell "
                                     "readers which records are acknowledged");
            refuse_if(servers_.empty(), "--server is required");
            refuse_if(servers_.size() > 1 && !command_.takes_several_servers,
                      "only info, append, trim, adopt and verify without a file take several "
                      "servers");
        } else {
            refuse_if(command_.with_etcd == nullptr,
                      "only info, append, read, trim, move, adopt and verify without a file take "
                      "--etcd");
            refuse_if(given_.epoch != 0, "--epoch excludes --etcd, which hands out the epochs");
            refuse_if(command_.with_etcd == cluster::move && servers_.empty(),
                      "move needs a --server for each replica that the log is to have");
            refuse_if(command_.with_etcd == cluster::adopt && servers_.empty(),
                      "adopt needs a --server for each of the log's replicas");
        }
    }

    void describe_etcd_options(CLI::App& app) {
        const std::string group = "For a log that etcd coordinates";
        CLI::Option* const etcd =
            app.add_option("--etcd", etcd_.endpoints, "A member's URL; repeat it, or use commas")
                ->allow_extra_args(false)
                ->group(group);
        ClusterOptions& log = given_.cluster;
        for (CLI::Option* option : {
                 app.add_option("--name", name_, "The log's name"),
                 app.add_option("--etcd-cacert", etcd_.ca_file, "etcd's CA [the system's]"),
                 app.add_option("--etcd-cert", etcd_.cert_file, "This client's certificate"),
                 app.add_option("--etcd-key", etcd_.key_file, "That certificate's key"),
                 add_seconds(app, "--etcd-timeout", etcd_.timeout, "Seconds to wait for a member"),
                 app.add_option("--min-replicas", log.min_replicas,
                                "The fewest to acknowledge on [a majority]")
                     ->check(positive()),
                 add_seconds(app, "--replica-timeout", log.replica_timeout,
                             "Seconds until a silent replica is left out"),
                 add_seconds(app, "--lease", log.lease,
                             "Seconds until a silent writer is replaced"),
                 add_size(app, "--scrub-rate", log.scrub_rate,
                          "Bytes a second that the writer checks on each replica [1M]"),
             }) {
            option->needs(etcd)->group(group);
        }
        etcd->needs("--name");
    }

    CLI::App& command(CLI::App& app, const std::string& name, Command run,
                      const std::string& help) {
        return *app.add_subcommand(name, help)->callback([this, run] { command_ = run; });
    }

    void describe_region_commands(CLI::App& app) {
        command(app, "info", {client::info, cluster::info, true},
                "Show the region's size and guarantees, and the log's state");

        CLI::App& put = command(app, "put", {client::put}, "Write a file to the region, and flush");
        put.add_option("file", given_.file, "- is the standard input")->required();
        put.add_option("--placement", placement_, "The guarantee")
            ->check(CLI::IsMember({"persistent", "global"}))
            ->capture_default_str();
        put.add_option("--selectivity", selectivity_, "Flush each piece, or the whole region once")
            ->check(CLI::IsMember({"range", "region"}))
            ->capture_default_str();
        put.add_flag("--force", given_.force,
                     "Even if the region holds a log, or another client holds the region");

        CLI::App& get = command(app, "get", {client::get}, "Read from the region into a file");
        get.add_option("file", given_.file, "- is the standard output")->required();
        add_size(get, "--length", length_, "How much [up to the region's end]");
        get.callback([this, &get] {
            command_ = {client::get};
            given_.length = get.count("--length") != 0 ? std::optional(length_) : std::nullopt;
        });

        CLI::App& verify =
            command(app, "verify", {client::verify_file},
                    "Compare the region with a file; without one, check the log's replicas");
        verify.add_option("file", given_.file, "- is the standard input");

        for (CLI::App* one : {&put, &get, &verify}) {
            add_size(*one, "--offset", given_.offset, "Where in the region [0]");
        }
    }

    void describe_log_commands(CLI::App& app) {
        CLI::App& append = command(app, "append", {client::append, cluster::append, true},
                                   "Append each line to the log, as a record");
        append.add_option("file", given_.file, "Without one, the standard input");
        append.add_option("--batch", given_.batch, "The most records in one commit")
            ->check(positive())
            ->capture_default_str();

        CLI::App& read = command(app, "read", {client::read, cluster::read},
                                 "Print the log's records, one a line");
        read.add_flag("-f,--follow", given_.follow, "Go on as records are acknowledged");
        read.add_option("--from", given_.sequence, "The first one's number [the oldest]")
            ->check(positive());

        CLI::App& trim = command(app, "trim", {client::trim, cluster::trim, true},
                                 "Discard the log's oldest records");
        trim.add_option("first", given_.sequence, "The first record to keep")->required();

        for (CLI::App* one : {&append, &read}) {
            one->add_flag("--base64", given_.base64, "Each line is a record in base64");
        }
        for (CLI::App* one : {&append, &trim}) {
            one->add_option("--epoch", given_.epoch, "This writer's [one above the last writer's]")
                ->check(positive());
        }
        command(app, "move", {.with_etcd = cluster::move},
                "Make these servers the log's replicas, while it is in use");
        command(app, "adopt", {client::adopt, cluster::adopt, true},
                "Go by what these replicas hold, after etcd was lost, restored or given up")
            .add_flag("--force", given_.force, "Even if replicas of the last set are not listed");

        CLI::App& erase =
            command(app, "erase", {client::erase}, "Make the region blank, ready for a new log");
        erase.add_flag("--force", given_.force, "Confirm that what it holds can go")->required();
        program::add_path(erase, "--save", given_.file,
                          "First save the records in this new file, for append --base64");
    }

    Arguments given_;
    Command command_{client::exchange};
    EtcdOptions etcd_;
    std::string name_;
    std::vector<std::string> servers_;
    std::uint16_t port_ = default_port;
    std::string method_;
    std::string placement_ = "persistent";
    std::string selectivity_ = "range";
    std::uint64_t length_ = 0;
};

} // namespace

int main(int argc, char** argv) {
    CommandLine line;
    return program::main(
        argc, argv, [&](CLI::App& app) { line.describe(app); }, [&] { return line.run(); });
}
