// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

#include <variant>

/// What the engine asks of the world outside it, and what it gets back.
namespace rflush::detail {

using Time = std::chrono::steady_clock::time_point;
using std::chrono::milliseconds;

/// Names one attempt to connect, and the connection that it makes. It is never 0, nor reused.
using ConnectionId = std::uint64_t;

/// Bytes that several operations can share.
struct Buffer {
    Buffer() = default;
    explicit Buffer(std::vector<std::byte> contents)
        : owner(std::make_shared<const std::vector<std::byte>>(std::move(contents))),
          bytes(*owner) {}
    explicit Buffer(Bytes copied) : Buffer(std::vector(copied.begin(), copied.end())) {}
    Buffer(std::shared_ptr<const std::vector<std::byte>> whole, Bytes part)
        : owner(std::move(whole)), bytes(part) {}

    [[nodiscard]] Buffer part(std::size_t offset, std::size_t length = std::dynamic_extent) const {
        return {owner, bytes.subspan(offset, length)};
    }

    std::shared_ptr<const std::vector<std::byte>> owner;
    Bytes bytes;
};

/// No operation carries more than this.
inline constexpr std::size_t largest_operation = std::size_t{128} << 10;

/// One step on a region, as Connection has it, with the persistent placement. A connection
/// completes them in order. A word is stored only after the flushes before it, but a write may pass
/// a commit.
struct Operation {
    enum class Kind : std::uint8_t {
        read,
        write,
        durable_write,
        commit, ///< a durable write, and then `word`, stored and flushed
        flush,
        claim, ///< if `word` holds `expected`: cuts off the last claimant, and stores with no flush
    };

    Kind kind;
    Range range{};
    Buffer data{};
    Word word{};
    std::uint64_t expected = 0;
};

struct Completion {
    std::vector<std::byte> data{}; ///< of a read
    bool mismatch = false;         ///< of a claim
};

struct RegionInfo {
    std::uint64_t size = 0;
    /// The same through all the addresses of one served memory, while its server runs; 0: unknown.
    std::uint64_t instance = 0;
};

namespace action {

/// Answer with Engine::on_connected() or on_failed().
struct Connect {
    ConnectionId connection;
    Endpoint address;
    milliseconds timeout;
};
struct Disconnect {
    ConnectionId connection;
};
/// Answer with Engine::on_completed() or on_failed().
struct Post {
    ConnectionId connection;
    Operation operation;
};
/// Answer these two with Engine::on_loaded(), on_stored() or on_coordinator_failed().
struct LoadFacts {};
struct StoreFacts {
    LogFacts facts;
};
/// For ClusterOptions::on_notice. Each one replaces the last of its topic.
struct Notice {
    std::string topic;
    std::string text;
    bool is_all_clear = false; ///< it is worth telling only if the topic has come up
};

} // namespace action

using Action = std::variant<action::Post, action::Connect, action::Disconnect, action::LoadFacts,
                            action::StoreFacts, action::Notice>;

} // namespace rflush::detail
