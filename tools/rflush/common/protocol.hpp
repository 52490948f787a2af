// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "bytes.hpp"
#include "gid.hpp"

/// What a client and a server say to each other. Documentation/storage/rflush-protocol.md describes
/// it.
namespace rflush::detail {

inline constexpr std::uint32_t protocol_magic = 0x48534c46; // "FLSH"
inline constexpr std::uint32_t protocol_version = 1;
inline constexpr std::uint32_t message_limit = 1U << 20;
/// A server always has room for messages up to this length.
inline constexpr std::uint32_t short_message = 1024;

/// Each side posts a receive for everything that the other may have outstanding, so that neither
/// ever waits out an RNR timer, and unread messages cannot hold up a reply.
inline constexpr std::uint32_t request_window = 16;
inline constexpr std::uint32_t message_window = 16;

/// What one end can do.
enum Ability : std::uint32_t { // NOLINT(performance-enum-size): the width on the wire
    native_global = 1U << 0,
    native_persistent = 1U << 1,
    native_atomic_write = 1U << 2,
    request_persistent = 1U << 3,
    durable_read = 1U << 4,
    benchmark_target = 1U << 5, ///< the owner lets a benchmark overwrite the region
    only_reads = 1U << 6,       ///< the device allows no write, and the server no store
    held_by_other = 1U << 7,    ///< the client that Welcome::other names holds the region
    holding = 1U << 8,          ///< this client holds the region
    torn_sectors = 1U << 9,     ///< a power cut can tear a sector
    flush_syncs = 1U << 10,     ///< a persistent flush is a sync, which writes only dirty pages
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
    // The rest occur only in a reject.
    local_only,    ///< the server has neither an allow list nor a key
    not_allowed,   ///< the client's address is not on the allow list
    key_needed,    ///< the reject has a challenge
    wrong_key,     ///< the proof does not answer the challenge
    held,          ///< Welcome::other holds the region
    other_writers, ///< Welcome::other can write, so the region cannot be held
    superseded,    ///< another writer has been admitted since this client held the region
    again,         ///< an earlier writer's store has not finished; try again
    no_buffers,    ///< ServerOptions::max_message_memory is used up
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
    case Status::superseded:
        return "another client has taken the region over";
    default:
        return "the server could not carry out the request; its log has the reason";
    }
}

/// The flags of a connection request.
enum Wish : std::uint32_t {   // NOLINT(performance-enum-size): the width on the wire
    has_key = 1U << 0,        ///< the client can answer a challenge
    reads_only = 1U << 1,     ///< the client gives up the right to write
    forces = 1U << 2,         ///< the client disconnects any conflicting writers
    resumes = 1U << 3,        ///< the client has held the region before, with the same `hold`
    inquires = 1U << 4,       ///< the client only asks why its last connection ended
    request_failed = 1U << 5, ///< with `inquires`: the server's device refused a request
    hears_stop = 1U << 6,     ///< the client knows Type::stop
};

/// The first half of an HMAC-SHA-256.
using Tag = std::array<unsigned char, 16>;

/// What a server with a key asks a client to sign.
struct Challenge {
    Le64 serial{};
    Tag nonce{};
};

/// The private data of a connection request. Fields that a client leaves out read as zeros.
struct Hello {
    [[nodiscard]] bool asks(Wish wish) const noexcept { return (wishes & wish) != 0; }

    Le32 magic = protocol_magic;
    Le32 version = protocol_version;
    Le32 max_message{};
    Le32 wishes{};
    Le64 hold{};   ///< not 0: the client wants to hold the region, under this number
    Le64 serial{}; ///< of the challenge that `proof` answers
    Tag proof{};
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
    Gid other{}; ///< the client that holds the region, or the conflicting writer
    Challenge challenge{};
    Le64 instance{}; ///< in an accept: the same through all the addresses of one served memory
    Le32 clients{};  ///< in an accept: how many the server has, with this one
};

enum class Type : std::uint8_t {
    reply = 1, ///< answers the oldest unanswered request; all else from a client is a request
    message,   ///< the application's bytes follow
    credit,    ///< the client has read `value` more messages
    flush,     ///< flush the range
    store,     ///< store the word
    commit,    ///< flush the range, store the word, flush the word
    claim,     ///< if the word holds `expected`: cut off the last claimant, then store the word
    stop,      ///< from the server: it is about to end the connection, and to exit in order
};

/// The header at the start of every SEND.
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

static_assert(sizeof(Hello) == 48 && sizeof(Welcome) == 85 && sizeof(Header) == 48);

} // namespace rflush::detail
