// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server_state.hpp"
#include "settings_file.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/device.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/memory/backing.hpp>
#include <rflush/server.hpp>
#include <rflush/server/writers.hpp>

#include <CLI/CLI.hpp>
#include <systemd/sd-daemon.h>

namespace {

using namespace rflush;
using program::report_or_drop;

constexpr std::uint64_t default_ram = std::uint64_t{4} << 20; // within the usual memlock limit

struct Arguments {
    std::vector<std::string> addresses;
    std::vector<std::string> read_only_addresses;
    std::uint16_t port = default_port;
    std::string path;
    std::string state_file;
    std::uint64_t size = 0;
    std::uint64_t max_message = detail::message_limit;
    std::uint16_t grace = 30;
    bool once = false;
    ServerOptions options;
};

struct Listener {
    Endpoint endpoint;
    bool read_only = false;
};

void describe(CLI::App& app, Arguments& to) {
    app.description(
        "Offers persistent memory, a file, a disk or RAM to rdma_flush_client and other rflush "
        "clients.\nIt admits only those on this machine until it is given --allow or --key-file. "
        "Without -m, it is open to all.");
    app.add_option("-s,--address", to.addresses,
                   "A local address to listen on, with :PORT if you like; repeat it for more")
        ->type_name("ADDRESS")
        ->allow_extra_args(false);
    app.add_option("--read-only", to.read_only_addresses,
                   "Likewise, for clients that may only read")
        ->type_name("ADDRESS")
        ->allow_extra_args(false);
    app.add_option("-p,--port", to.port, "For an address that names none; 0 picks a free one")
        ->capture_default_str();
    program::add_allow(app, to.options.allow);
    program::add_key_file(app, to.options.key, "Admit only clients that have the same key");
    program::add_path(app, "-m,--memory", to.path,
                      "A file, a block device or a device-DAX node; without it, RAM");
    program::add_size(app, "--size", to.size,
                      "How much to offer; a file is created or extended [all; of RAM, 4M]");
    app.add_flag("--persistent", to.options.require_persistent,
                 "Fail unless the memory survives a power cut");
    app.add_flag("--read-after-write", to.options.read_after_write_is_durable,
                 "Declare that on this platform an RDMA READ makes earlier writes persistent");
    app.add_option("--max-clients", to.options.max_clients, "Turn further ones away")
        ->capture_default_str();
    program::add_size(app, "--max-message", to.max_message,
                      "Turn away clients that want longer ones [1M]");
    app.add_flag("--once", to.once, "End when the first client has left");
    program::add_path(app, "--state", to.state_file,
                      "Note here what is served, and do not start again once data is lost");
    app.add_option("--grace", to.grace,
                   "With --state: after a restart, keep the region for its holder for so long")
        ->type_name("SECONDS")
        ->capture_default_str();
    program::add_settings_file(app);
}

/// Does nothing unless systemd started the server.
void tell_systemd(std::string status) {
    std::ranges::replace(status, '\n', ' ');
    sd_notify(0, ("READY=1\nSTATUS=" + status).c_str());
}

void report_error(const Error& problem) {
    report_or_drop(problem.what(), {{"event", "error"}, {"error", problem.what()}});
}

std::string best_method(const Server& server, Placement placement) {
    for (const Method method : {Method::native, Method::read_after_write, Method::request}) {
        if (server.offers(placement, method)) {
            return std::string(to_string(method));
        }
    }
    return "none";
}

/// What this run has done to the file, so that a new one is not taken for the old.
std::string describe_change(const std::optional<detail::ServedFile>& file) {
    if (file && file->was_created()) {
        return "; created the file, which is blank";
    }
    return file && file->added() != 0
               ? fmt::format("; extended the file by {} bytes", file->added())
               : "";
}

std::string announce(const Server& server, const Memory& memory, const Listener& listener,
                     const Arguments& given) {
    const auto method = [&](Placement placement) {
        return listener.read_only ? "none" : best_method(server, placement);
    };
    const std::string persistent = method(Placement::persistent);
    const std::string global = method(Placement::global);
    const std::string address = to_string(listener.endpoint);
    const std::string registration(to_string(memory.kind()));
    const auto& file = detail::Backing::of(memory).file;
    const auto [admission, admits] = program::describe_admission(given.options, given.path.empty());
    const std::string text = fmt::format(
        "listening on {}: {} bytes of {} ({}); {}{}; {}", address, memory.bytes().size(),
        memory.name(), registration,
        listener.read_only
            ? "read-only"
            : fmt::format("global flush: {}; persistent flush: {}", global,
                          persistent == "none" ? "none, since " + memory.why_not_persistent()
                                               : persistent),
        describe_change(file), admission);
    report_or_drop(text, {{"event", "listening"},
                          {"address", address},
                          {"port", std::uint64_t{listener.endpoint.port}},
                          {"memory", memory.name()},
                          {"size", memory.bytes().size()},
                          {"registration", registration},
                          {"global", global},
                          {"persistent", persistent},
                          {"read_only", listener.read_only},
                          {"created", file && file->was_created()},
                          {"admits", admits}});
    return text;
}

/// Those that may write come first.
std::vector<Listener> listeners_of(const Arguments& given) {
    std::vector<Listener> listeners;
    for (const bool read_only : {false, true}) {
        for (const std::string& address : read_only ? given.read_only_addresses : given.addresses) {
            listeners.push_back({parse_endpoint(address, given.port), read_only});
        }
    }
    if (listeners.empty()) {
        throw CLI::RequiredError("--address");
    }
    return listeners;
}

/// Fills in the listeners' ports.
Server start(Memory& memory, std::span<Listener> listeners, const Arguments& given,
             program::ServerState& state) {
    try {
        Listener& first = listeners.front();
        // The library asks this only of an address that may write.
        if (first.read_only && given.options.require_persistent &&
            !memory.why_not_persistent().empty()) {
            detail::fail(Errc::not_persistent, "cannot offer {} as persistent: {}", memory.name(),
                         memory.why_not_persistent());
        }
        Server server(
            memory, first.endpoint, given.options,
            {setting::max_message(given.max_message), setting::read_only(first.read_only)});
        first.endpoint.port = server.port();
        for (Listener& other : listeners.subspan(1)) {
            other.endpoint.port =
                server.listen(other.endpoint, {setting::read_only(other.read_only)});
        }
        state.note_serving(memory.bytes().size());
        return server;
    } catch (const Error&) {
        detail::Backing::of(memory).restore_file();
        throw;
    }
}

void note_loss(program::ServerState& state, const Error& loss) {
    try {
        state.note_loss(loss.what());
    } catch (const Error& problem) {
        report_error(problem);
    }
    tell_systemd(fmt::format("no longer serving: {}", loss.what()));
}

program::Exit serve(Arguments& given) {
    std::vector<Listener> listeners = listeners_of(given);
    program::ServerState state(given.state_file, given.path);
    state.require_whole(given.size);
    // Fail now if there is no device. A file that was mapped before one came would be a mere copy.
    detail::make_event_channel();
    Memory memory = given.path.empty() ? Memory::ram(given.size != 0 ? given.size : default_ram)
                                       : Memory::map(given.path, given.size);
    detail::Backing& backing = detail::Backing::of(memory);
    backing.keep_last_writer = std::bind_front(&program::ServerState::note_writer, &state);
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
    // After a loss the server stays up, since a deleted file can be rescued only from it.
    bool noted = false;
    const auto has_lost = [&](const detail::Loss* loss) {
        if (loss != nullptr && !std::exchange(noted, true)) {
            note_loss(state, loss->error);
        }
        return noted;
    };
    given.options.on_error = [&](const Error& problem) {
        has_lost(backing.loss());
        report_error(problem);
    };
    Server server = start(memory, listeners, given, state);
    if (const auto& last = state.last_writer()) {
        detail::restore_last_writer(backing, *last, std::chrono::seconds(given.grace));
    }
    const std::stop_callback on_signal(program::stop_on_signals(), [&] { stop.request_stop(); });
    std::vector<std::string> lines;
    lines.reserve(listeners.size());
    for (const Listener& listener : listeners) {
        lines.push_back(announce(server, memory, listener, given));
    }
    tell_systemd(lines.front());
    try {
        server.run(stop.get_token());
        sd_notify(0, "STOPPING=1");
        server.shut_down();
    } catch (const Error& problem) {
        // The exit status keeps systemd from restarting it, even if the disk took no note.
        if (has_lost(backing.look_for_loss())) {
            detail::fail(Errc::damaged, "{}; before that, {}", problem.what(), backing.why_lost);
        }
        throw;
    }
    has_lost(backing.look_for_loss()); // one that came together with the signal
    return program::Exit::ok;
}

} // namespace

int main(int argc, char** argv) {
    Arguments arguments;
    return program::main(
        argc, argv, [&](CLI::App& app) { describe(app, arguments); },
        [&] { return serve(arguments); });
}
