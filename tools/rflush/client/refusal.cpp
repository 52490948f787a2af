// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "refusal.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {
namespace {

Error rejection_in(const Dialed& dialed, const ConnectOptions& options) {
    const Welcome& answer = dialed.welcome;
    switch (answer.status) {
    case Status::version:
        return error(Errc::newer_version,
                     "it speaks protocol version {} and this end {}; upgrade the older",
                     answer.version.get(), protocol_version);
    case Status::local_only:
        return error(Errc::denied,
                     "it admits only clients on its own machine; start it with '--allow {}', or "
                     "give both ends a --key-file",
                     text_of(dialed.path.client));
    case Status::not_allowed:
        return error(Errc::denied, "it does not admit this address; start it with '--allow {}' too",
                     text_of(dialed.path.client));
    case Status::key_needed:
        return {Errc::denied, options.key
                                  ? "its challenges expire before they are answered; check its load"
                                  : "it requires a key; give this end a copy of its --key-file"};
    case Status::wrong_key:
        return {Errc::denied, "it has another key; give this end a copy of its --key-file"};
    case Status::held:
        return error(Errc::in_use, "a client at {} holds the region; stop it, or force it out",
                     text_of(answer.other));
    case Status::other_writers:
        return error(Errc::in_use,
                     "a client at {} can write to the region, so it cannot be held; stop that "
                     "client, or force it out",
                     text_of(answer.other));
    case Status::superseded:
        return {Errc::in_use, "another writer has had the region since this client held it"};
    case Status::again:
        return {Errc::timed_out, "an earlier writer's last store is still waiting for the server's "
                                 "disk; check that disk"};
    case Status::full:
        return {Errc::refused, "it has all the clients that it takes; try again later"};
    case Status::memlock:
        return error(Errc::refused,
                     "the server's memlock limit is used up; raise it there with '{}'",
                     raise_memlock_command);
    case Status::no_buffers:
        return error(Errc::refused,
                     "it has no room left for messages of {} bytes; lower "
                     "ConnectOptions::max_message, or raise its ServerOptions::max_message_memory",
                     options.max_message);
    case Status::long_messages:
        return error(Errc::refused,
                     "it takes messages of up to {} bytes, not {}; lower "
                     "ConnectOptions::max_message, or raise the server's --max-message",
                     answer.size.get(), options.max_message);
    case Status::write_back_failed:
    case Status::deleted:
    case Status::truncated:
        return error(Errc::refused, "{}", reason_of(answer.status));
    default:
        return {Errc::refused, "the server could not accept; its log has the reason"};
    }
}

} // namespace

std::optional<Error> refusal_in(const Dialed& dialed, const ConnectOptions& options) {
    if (dialed.welcome.magic != protocol_magic) {
        return dialed.accepted
                   ? Error(Errc::protocol,
                           "what listens there is not an rflush server; check the port")
                   : Error(Errc::refused, "no rflush server listens there; check the port, or "
                                          "start rdma_flush_server");
    }
    if (!dialed.accepted) {
        return rejection_in(dialed, options);
    }
    if (dialed.hold != 0 && (dialed.abilities & (holding | only_reads)) == 0) {
        return Error(Errc::unsupported,
                     "it cannot keep other writers from its region; upgrade it to 0.2.0 or later");
    }
    return std::nullopt;
}

std::optional<Error> cause_in(const Dialed& dialed) {
    if (dialed.accepted) {
        return std::nullopt;
    }
    if (dialed.welcome.magic != protocol_magic) {
        return Error(Errc::peer_lost, "the server has ended; start it again");
    }
    switch (const Status status = dialed.welcome.status) {
    case Status::no_space:
    case Status::write_back_failed:
    case Status::deleted:
    case Status::truncated:
        return error(Errc::remote_failure, "{}", reason_of(status));
    case Status::superseded:
        return error(Errc::peer_lost, "{}", reason_of(status));
    default:
        return std::nullopt;
    }
}

// A refusal by the server ranks above a refusal by its host, which ranks above a time-out.
int weight_of(const Error& failure) noexcept {
    if (failure.code() == Errc::in_use || failure.code() == Errc::unsupported) {
        return 3;
    }
    return failure.code() == Errc::denied ? 2 : static_cast<int>(failure.code() == Errc::refused);
}

} // namespace rflush::detail
