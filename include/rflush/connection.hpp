// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/error.hpp>
#include <rflush/key.hpp>
#include <rflush/types.hpp>

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>

namespace rflush {

namespace detail {
class ConnectionImpl;
} // namespace detail

struct ConnectOptions {
    /// The longest wait for the connection and, later, for any sign of progress.
    std::chrono::milliseconds timeout = std::chrono::seconds(30);
    /// The longest wait before an unacknowledged packet is sent again. After eight tries the peer
    /// counts as lost.
    std::chrono::milliseconds retransmit_after{500};
    /// Flush by this method or not at all. Unset: the best that both ends have.
    std::optional<Method> method{};
    /// The local address, and with it the device. Empty: follow the routing table.
    std::string source{};
    /// Work requests in flight, from 8 up to the device's limit. Posting more waits for room.
    std::uint32_t depth = 128;
    /// The longest message in either direction, up to 1 MiB.
    std::uint32_t max_message = 1024;
    /// Longer ranges are split. The device's limit and the protocol's 2^31 apply as well.
    std::uint64_t max_transfer = std::uint64_t{64} << 20;
    /// For a server that requires one. Other servers ignore it.
    Key key{};
    /// Give up the right to write, and so never stand in the way of an exclusive client.
    bool read_only = false;
    /// Hold the region: while this connection lasts, all others can only read. Connecting fails
    /// with Errc::in_use if another connection can write.
    bool exclusive = false;
    /// Cut off the region's holder. With `exclusive`, cut off every other writer too.
    bool force = false;
    /// The Connection::hold() of an earlier connection, which this one replaces. It implies
    /// `exclusive`, and fails with Errc::in_use if the server has admitted another writer since.
    std::uint64_t resume = 0;
};

/// Stands for a posted operation and all that were posted before it on its connection.
class Ticket {
    friend class detail::ConnectionImpl;
    std::uint64_t work_ = 0;
    std::uint64_t requests_ = 0;
};

/// Eight bytes to store at once, least significant first. The offset is a multiple of 8.
struct Word {
    std::uint64_t offset = 0;
    std::uint64_t value = 0;
};

/// One of the writes of Connection::post_writes().
struct Write {
    std::uint64_t offset = 0;
    Bytes data;
};

/// Keeps a buffer registered. Its destructor waits for the operations in flight.
class Registration {
public:
    Registration() = default;

private:
    friend class Connection;
    struct Release {
        std::weak_ptr<detail::ConnectionImpl> impl;
        void operator()(void* region) const noexcept;
    };
    std::unique_ptr<void, Release> region_;
};

/// A client's connection to a Server's region. Use it from one thread at a time.
///
/// Each post_X() starts an operation and returns; X() also waits for it. Any buffer will do. One
/// that is registered is not copied, and must be left alone until its ticket is done.
class Connection {
public:
    /// A stop ends any wait, now or later, and the connection with it.
    explicit Connection(const Endpoint& server, const ConnectOptions& options = {},
                        const std::stop_token& stop = {});
    Connection(Connection&&) noexcept = default;
    Connection& operator=(Connection&&) noexcept = default;
    ~Connection() = default;

    /// The size of the server's region.
    [[nodiscard]] std::uint64_t size() const noexcept;

    /// Whether the server allows only reads and messages: at this address, or since the region has
    /// a holder(). Then writes and flushes throw Errc::read_only or Errc::in_use, and the
    /// connection stays open.
    [[nodiscard]] bool read_only() const noexcept;

    /// The address of the other client that held the region when this one connected.
    [[nodiscard]] std::optional<std::string> holder() const;

    /// Names this connection's exclusive hold, for ConnectOptions::resume; 0 if it has none.
    [[nodiscard]] std::uint64_t hold() const noexcept;

    /// Whether a power cut during a write can leave a sector of 512 bytes partly old and partly
    /// new, as on DAX memory.
    [[nodiscard]] bool may_tear_sectors() const noexcept;

    /// Whether each persistent flush costs the server a sync, which writes only what has changed,
    /// as on a disk. One flush of the region is then cheaper than several of ranges.
    [[nodiscard]] bool prefers_region_flush() const noexcept;

    /// How many other clients the server had when this one connected. Nothing if it does not say.
    [[nodiscard]] std::optional<std::size_t> other_clients() const noexcept;

    /// How that placement is reached; nothing if it cannot be.
    [[nodiscard]] std::optional<Method> method(Placement placement) const noexcept;

    /// As method(), but throws the reason where that returns nothing.
    Method require(Placement placement) const;

    [[nodiscard]] Registration register_buffer(MutableBytes buffer);

    Ticket post_write(std::uint64_t offset, Bytes data);
    /// A read into a buffer that is not registered has finished when this returns.
    Ticket post_read(std::uint64_t offset, MutableBytes data);
    /// Covers this connection's earlier writes within the range.
    Ticket post_flush(Range range, Placement placement = Placement::persistent);
    /// Covers all of this connection's earlier writes.
    Ticket post_flush_region(Placement placement = Placement::persistent);
    /// Takes effect after every earlier flush has finished.
    Ticket post_atomic_write(Word word);
    /// A write and its flush, in one doorbell.
    Ticket post_durable_write(std::uint64_t offset, Bytes data,
                              Placement placement = Placement::persistent);
    /// The writes in order, and then a flush of each range, with several in each doorbell.
    Ticket post_writes(std::span<const Write> writes, std::span<const Range> flushes = {},
                       Placement placement = Placement::persistent);
    /// A write, its flush, an atomic write and its flush, in one round trip: whoever finds the
    /// word, even after a power cut, finds the data. No later write lands before it has finished.
    Ticket post_commit(std::uint64_t offset, Bytes data, Word word,
                       Placement placement = Placement::persistent);
    /// Done once the server's on_message has returned.
    Ticket post_send(Bytes message);

    void write(std::uint64_t offset, Bytes data) { wait(post_write(offset, data)); }
    void read(std::uint64_t offset, MutableBytes data) { wait(post_read(offset, data)); }
    void flush(Range range, Placement placement = Placement::persistent) {
        wait(post_flush(range, placement));
    }
    void flush_region(Placement placement = Placement::persistent) {
        wait(post_flush_region(placement));
    }
    void atomic_write(Word word) { wait(post_atomic_write(word)); }
    void durable_write(std::uint64_t offset, Bytes data,
                       Placement placement = Placement::persistent) {
        wait(post_durable_write(offset, data, placement));
    }
    void commit(std::uint64_t offset, Bytes data, Word word,
                Placement placement = Placement::persistent) {
        wait(post_commit(offset, data, word, placement));
    }
    void send(Bytes message) { wait(post_send(message)); }

    /// Copies the server's next message and returns its length; nothing if none came in time.
    std::optional<std::size_t> receive(MutableBytes buffer, std::chrono::milliseconds timeout);

    void wait(Ticket ticket);

    /// Whether the ticket was done when the connection last looked: see progress().
    [[nodiscard]] bool done(Ticket ticket) const noexcept;

    /// Takes in what has happened, without waiting. Throws if the connection is lost.
    void progress();

    /// Becomes readable when something happens after a call of progress(), even if another call
    /// has taken it in since.
    [[nodiscard]] int fd();

private:
    friend class detail::ConnectionImpl;
    std::shared_ptr<detail::ConnectionImpl> impl_;
};

} // namespace rflush
