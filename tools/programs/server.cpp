// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "program.hpp"

#include <rflush/common/fail.hpp>
#include <rflush/memory/backing.hpp>
#include <rflush/server.hpp>

#include <CLI/CLI.hpp>

namespace {

using namespace rflush;
using program::report_or_drop;

constexpr std::uint64_t default_ram = std::uint64_t{4} << 20; // within the usual memlock limit

struct Arguments {
    std::string address;
    std::uint16_t port = default_port;
    std::string path;
    std::uint64_t size = 0;
    std::uint64_t max_message = detail::message_limit;
    bool once = false;
    ServerOptions options;
};

void describe(CLI::App& app, Arguments& to) {
    app.description("Offers persistent memory, a file or RAM to rdma_flush_client and other rflush "
                    "clients.\nRoCE has no authentication: whoever reaches the address can write.");
    app.add_option("-s,--address", to.address, "The local address to listen on")->required();
    app.add_option("-p,--port", to.port, "0 picks a free one")->capture_default_str();
    app.add_option("-m,--memory", to.path, "A device-DAX node or a file; without it, RAM")
        ->type_name("PATH");
    program::add_size(app, "--size", to.size,
                      "How much to offer; a file is created or extended [all; of RAM, 4M]");
    app.add_flag("--persistent", to.options.require_persistent,
                 "Fail unless the memory survives a power cut");
    app.add_flag("--read-after-write", to.options.read_after_write_is_durable,
                 "Declare that on this platform an RDMA READ makes earlier writes persistent");
    app.add_option("--max-clients", to.options.max_clients, "Turn further ones away")
        ->capture_default_str();
    program::add_size(app, "--max-message", to.max_message,
                      "Turn away clients that want longer ones; each pins 48 of its size [1M]");
    app.add_flag("--once", to.once, "End when the first client has left");
}

std::string best_method(const Server& server, Placement placement) {
    for (const Method method : {Method::native, Method::read_after_write, Method::request}) {
        if (server.offers(placement, method)) {
            return std::string(to_string(method));
        }
    }
    return "none";
}

void announce(const Server& server, const Memory& memory, const std::string& host) {
    const std::string persistent = best_method(server, Placement::persistent);
    const std::string global = best_method(server, Placement::global);
    const std::string address = to_string(Endpoint{host, server.port()});
    const std::string registration(to_string(memory.kind()));
    report_or_drop(
        fmt::format("listening on {}: {} bytes of {} ({}); global flush: {}; persistent flush: {}",
                    address, memory.bytes().size(), memory.name(), registration, global,
                    persistent == "none" ? "none, since " + memory.why_not_persistent()
                                         : persistent),
        {{"event", "listening"},
         {"address", address},
         {"port", std::uint64_t{server.port()}},
         {"memory", memory.name()},
         {"size", memory.bytes().size()},
         {"registration", registration},
         {"global", global},
         {"persistent", persistent}});
}

Server start(Memory& memory, const Endpoint& endpoint, const Arguments& given) {
    try {
        return {memory, endpoint, given.options, {setting::max_message(given.max_message)}};
    } catch (const Error&) {
        detail::Backing::of(memory).restore_file();
        throw;
    }
}

program::Exit serve(Arguments& given) {
    const Endpoint endpoint = parse_endpoint(given.address, given.port);
    Memory memory = given.path.empty() ? Memory::ram(given.size != 0 ? given.size : default_ram)
                                       : Memory::map(given.path, given.size);
    const std::stop_source stop;
    given.options.on_connect = [](ClientId id, const Endpoint& peer) {
        const auto number = static_cast<std::uint64_t>(id);
        report_or_drop(fmt::format("client {} came from {}", number, to_string(peer)),
                       {{"event", "connect"}, {"client", number}, {"address", to_string(peer)}});
    };
    given.options.on_disconnect = [&](ClientId id) {
        const auto number = static_cast<std::uint64_t>(id);
        report_or_drop(fmt::format("client {} left", number),
                       {{"event", "disconnect"}, {"client", number}});
        if (given.once) {
            stop.request_stop();
        }
    };
    given.options.on_error = [](const Error& problem) {
        report_or_drop(problem.what(), {{"event", "error"}, {"error", problem.what()}});
    };
    Server server = start(memory, endpoint, given);
    const std::stop_callback on_signal(program::stop_on_signals(), [&] { stop.request_stop(); });
    announce(server, memory, endpoint.host);
    server.run(stop.get_token());
    return program::Exit::ok;
}

} // namespace

int main(int argc, char** argv) {
    Arguments arguments;
    return program::main(
        argc, argv, [&](CLI::App& app) { describe(app, arguments); },
        [&] { return serve(arguments); });
}
