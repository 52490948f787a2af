// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "dial.hpp"

#include <map>

namespace rflush::detail {

/// The client's flow control: batches work requests, waits for room and for answers, and turns
/// whatever ends the connection into one lasting error.
class ConnectionImpl {
public:
    /// Where a piece of the caller's buffer is for the device.
    struct Piece {
        const std::byte* data;
        std::uint32_t length;
        std::uint32_t lkey;
    };

    /// A stop ends any wait, and the connection with it.
    ConnectionImpl(const Endpoint& server, const ConnectOptions& options,
                   const std::stop_token& stop);

    void set_timeout(std::chrono::milliseconds timeout) noexcept { options_.timeout = timeout; }
    /// From now on a write may land before an earlier commit by request has finished.
    void let_writes_pass_commits() noexcept { writes_pass_commits_ = true; }
    [[nodiscard]] const std::stop_token& stop_token() const noexcept { return interrupt_.token(); }

    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    [[nodiscard]] const ConnectOptions& options() const noexcept { return options_; }
    [[nodiscard]] const Dialed& dialed() const noexcept { return dialed_; }
    [[nodiscard]] bool closed_by_peer() const noexcept { return closed_by_peer_; }
    [[nodiscard]] bool read_only() const noexcept { return (dialed_.abilities & only_reads) != 0; }
    [[nodiscard]] std::optional<std::string> holder() const;
    /// Throws if this connection may only read, whichever end has decided that.
    void require_writable() const;
    /// Whether the server has yet to answer a flush or a store, which an ATOMIC WRITE would
    /// overtake.
    [[nodiscard]] bool has_flush_requests() const noexcept {
        return replies_ < last_flush_request_;
    }

    ibv_mr* register_buffer(MutableBytes buffer);
    void unregister_buffer(ibv_mr* region) noexcept;
    /// The start of a registered buffer, as much as one work request can carry.
    [[nodiscard]] std::optional<Piece> find(Bytes buffer) const noexcept;
    /// Registered room for up to `length` bytes, which lasts until what is added next completes.
    std::pair<MutableBytes, Piece> borrow(std::size_t length);

    /// Adds a one-sided operation at `offset` of the region to the next doorbell.
    void add(Work work, std::uint64_t offset);
    /// Adds a READ that stands in for a flush of what ends at `offset`.
    void add_flushing_read(std::uint64_t offset);
    /// Rings the doorbell, if anything was added.
    Ticket ring();
    /// Adds a request and rings.
    Ticket request(const Header& header, Bytes payload = {});
    /// Waits until the server has stored any word in `range` that an earlier request asked it to.
    void order_after_stores(Range range);
    /// Call it before a WRITE. A native FLUSH holds later writes back, and a commit relies on that.
    /// This waits for the requests that stand in for one, and returns the flags that do so for
    /// READs.
    unsigned int order_after_commits();
    /// The flags for a store, which must not pass a READ that stands in for a flush.
    [[nodiscard]] unsigned int fence() const noexcept;
    /// A claim request; false if the word did not hold `expected`.
    bool claim(Word word, std::uint64_t expected);

    [[nodiscard]] bool done(Ticket ticket) const noexcept {
        return queue_pair_.completed() >= ticket.work_ && replies_ >= ticket.requests_;
    }
    void wait(Ticket ticket);
    std::optional<std::size_t> receive(MutableBytes buffer, std::chrono::milliseconds timeout);
    void progress();
    int fd();

private:
    template <class Ready>
    bool await(Ready ready, const std::optional<Deadline>& deadline);
    template <class Ready>
    void await(Ready ready);
    bool sleep(const Deadline& deadline);
    void collect();
    void note_news() noexcept;
    void return_credits();
    void accept(const Message& message);
    void break_off(std::error_code cause, std::string_view reason);
    void throw_if_broken() const;
    void throw_cause_if_broken();

    std::string name_;
    ConnectOptions options_;
    Interrupt interrupt_;
    Pages bounce_; // before the queue pair, which may be writing to it until it is destroyed
    Dialed dialed_;
    QueuePair& queue_pair_;
    verbs::Mr bounce_region_;
    std::size_t bounce_used_ = 0;
    std::multimap<std::uintptr_t, verbs::Mr, std::greater<>> buffers_;
    std::array<Work, QueuePair::max_batch> batch_;
    std::size_t batched_ = 0;
    std::uint64_t requests_ = 0;
    std::uint64_t replies_ = 0;
    std::uint64_t last_flush_request_ = 0;
    std::uint64_t last_mismatch_ = 0;
    bool stores_words_ = false; ///< so any flush may be the end of a commit
    Ticket commits_done_;
    bool writes_pass_commits_ = false;
    bool read_needs_fence_ = false;
    Ticket stores_done_;
    std::uint64_t stores_begin_ = 0;
    std::uint64_t stores_end_ = 0;
    Fifo<Message> unread_{message_window};
    std::uint32_t credits_owed_ = 0;
    bool armed_ = false;
    bool closed_by_peer_ = false;
    bool refused_by_device_ = false; ///< the server's device has ended the connection
    bool inquired_ = false;
    std::optional<Error> failure_;
    bool has_news_ = false; ///< something was taken in since progress() last returned
    Fd news_;               ///< readable while that is so
    Fd watcher_;
};

} // namespace rflush::detail
