// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "bytes.hpp"

/// What a client and a server say to each other. Documentation/rflush-protocol.md describes it.
namespace rflush::detail {

inline constexpr std::uint32_t protocol_magic = 0x48534c46; // "FLSH"
inline constexpr std::uint32_t protocol_version = 1;
inline constexpr std::uint32_t message_limit = 1U << 20;

/// Each side posts a receive for everything that the other may have outstanding, so that neither
/// ever waits out an RNR timer, and unread messages cannot hold up a reply.
inline constexpr std::uint32_t request_window = 16;
inline constexpr std::uint32_t message_window = 16;

/// An address as RoCE has it: IPv6, or IPv4 mapped into IPv6.
using Gid = std::array<std::uint8_t, 16>;

/// What one end can do.
enum Ability : std::uint32_t { // NOLINT(performance-enum-size): the width on the wire
    native_global = 1U << 0,
    native_persistent = 1U << 1,
    native_atomic_write = 1U << 2,
    request_persistent = 1U << 3,
    durable_read = 1U << 4,
    benchmark_target = 1U << 5, ///< the owner lets a benchmark overwrite the region
    only_reads = 1U << 6,       ///< the key allows no write, and the server no store
};

inline bool allows(std::uint32_t abilities, Placement placement, Method method) noexcept {
    if ((abilities & only_reads) != 0) {
        return false;
    }
    const bool persistent = placement == Placement::persistent;
    switch (method) {
    case Method::native:
        return (abilities & (persistent ? native_persistent : native_global)) != 0;
    case Method::read_after_write:
        return (abilities & durable_read) != 0;
    case Method::request:
        return !persistent || (abilities & request_persistent) != 0;
    }
    return false;
}

inline bool allows_persistence(std::uint32_t abilities) noexcept {
    return (abilities & (native_persistent | request_persistent)) != 0;
}

enum class Status : std::uint8_t {
    ok,
    invalid,
    failed,
    mismatch,
    version,
    full,
    memlock,
    long_messages, ///< in a reject, whose `size` is then the server's limit
    no_space,
    write_back_failed,
    deleted,
    truncated,
    read_only,
};

/// For a client: why the server did not do what it was asked.
inline std::string_view reason_of(Status status) noexcept {
    switch (status) {
    case Status::no_space:
        return "no space is left on the server's filesystem; free some there";
    case Status::write_back_failed:
        return "the server's disk failed to take a write; check that disk, and restart the server";
    case Status::deleted:
        return "the server's file was deleted; see its log";
    case Status::truncated:
        return "the server's file was truncated; see its log";
    case Status::read_only:
        return "the server offers its region read-only at this address";
    default:
        return "the server could not carry out the request; its log has the reason";
    }
}

/// The private data of a connection request.
struct Hello {
    Le32 magic = protocol_magic;
    Le32 version = protocol_version;
    Le32 max_message{};
};

/// The private data of an accept or a reject.
struct Welcome {
    Le32 magic = protocol_magic;
    Le32 version = protocol_version;
    Le64 address{};
    Le64 size{};
    Le32 rkey{};
    Le32 abilities{};
    Status status = Status::ok;
};

enum class Type : std::uint8_t {
    reply = 1, ///< answers the oldest unanswered request; all else from a client is a request
    message,   ///< the application's bytes follow
    credit,    ///< the client has read `value` more messages
    flush,     ///< flush the range
    store,     ///< store the word
    commit,    ///< flush the range, store the word, flush the word
    claim,     ///< if the word holds `expected`: cut off the last claimant, then store the word
};

/// Starts every SEND.
struct Header {
    Type type{};
    Placement placement{};
    Status status{};
    std::array<std::byte, 5> reserved{};
    Le64 offset{};
    Le64 length{};
    Le64 word{};
    Le64 value{};
    Le64 expected{};
};

static_assert(sizeof(Hello) == 12 && sizeof(Welcome) == 33 && sizeof(Header) == 48);

} // namespace rflush::detail
