// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "dial.hpp"

#include <map>

namespace rflush::detail {

/// The client's flow control. It batches work requests, and waits for queue space and for replies.
/// The first failure ends the connection, and every later call throws that same error.
class ConnectionImpl {
public:
    /// Part of a registered buffer, as a work request names it.
    struct Piece {
        const std::byte* data;
        std::uint32_t length;
        std::uint32_t lkey;
    };

    /// A request on `stop` interrupts any wait, and ends the connection.
    ConnectionImpl(const Endpoint& server, const ConnectOptions& options,
                   const std::stop_token& stop);

    static ConnectionImpl& of(Connection& connection) noexcept { return *connection.impl_; }

    /// From now on a write may land before an earlier commit by request has finished.
    void let_writes_pass_commits() noexcept { writes_pass_commits_ = true; }

    [[nodiscard]] const std::string& name() const noexcept { return name_; }
    [[nodiscard]] const ConnectOptions& options() const noexcept { return options_; }
    [[nodiscard]] const Dialed& dialed() const noexcept { return dialed_; }
    [[nodiscard]] bool closed_by_peer() const noexcept { return closed_by_peer_; }
    [[nodiscard]] bool read_only() const noexcept { return (dialed_.abilities & only_reads) != 0; }
    [[nodiscard]] std::optional<std::string> holder() const;
    /// Throws if this connection may only read, whichever end has decided that.
    void require_writable() const {
        if (options_.read_only || (dialed_.abilities & (only_reads | held_by_other)) != 0) {
            refuse_write();
        }
    }
    /// Whether the server has yet to answer a flush or a store, which an ATOMIC WRITE would
    /// overtake.
    [[nodiscard]] bool has_flush_requests() const noexcept {
        return replies_ < last_flush_request_;
    }

    ibv_mr* register_buffer(MutableBytes buffer);
    void unregister_buffer(ibv_mr* region) noexcept;
    /// If `buffer` is registered, its first piece: as much as one work request can carry.
    [[nodiscard]] std::optional<Piece> find(Bytes buffer) const noexcept;
    /// Takes up to `length` bytes of the bounce buffer. They stay valid until the next work request
    /// that is added has completed.
    std::pair<MutableBytes, Piece> borrow(std::size_t length);

    /// Adds a one-sided operation at `offset` of the region to the next doorbell.
    void add(const Work& work, std::uint64_t offset);
    /// Adds a READ of the byte at `offset`, which flushes the writes before it.
    void add_flushing_read(std::uint64_t offset);
    /// Lets each doorbell take more work requests than one operation has, or ends that. Only the
    /// last of them is signalled, and so a sign of progress.
    void use_long_batches(bool are_long) noexcept {
        batch_limit_ = are_long ? std::clamp<std::size_t>(queue_pair_.depth() / 2,
                                                          QueuePair::max_batch, batch_.size())
                                : QueuePair::max_batch;
    }
    /// Rings the doorbell, if anything was added.
    Ticket ring();
    /// Adds a request to the server, and rings the doorbell.
    Ticket request(const Header& header, Bytes payload = {});
    /// Waits until the server has stored any word in `range` that an earlier request asked it to.
    void order_after_stores(Range range);
    /// Call it before adding a WRITE, which must not overtake an earlier commit. A native FLUSH
    /// gives that order by itself. For a commit by request, this waits for the reply. For a commit
    /// by READ, it returns the fence flag that the WRITE needs.
    unsigned int order_after_commits();
    /// The send flags for a store, which must not overtake a READ that is used as a flush.
    [[nodiscard]] unsigned int fence() const noexcept;
    Ticket post_claim(Word word, std::uint64_t expected);
    /// For the last claim, once it is done: whether the word did not hold what was expected.
    [[nodiscard]] bool was_mismatch(Ticket claim) const noexcept {
        return last_mismatch_ == claim.requests_;
    }

    [[nodiscard]] bool done(Ticket ticket) const noexcept {
        return queue_pair_.completed() >= ticket.work_ && replies_ >= ticket.requests_;
    }
    void wait(Ticket ticket);
    std::optional<std::size_t> receive(MutableBytes buffer, std::chrono::milliseconds timeout);
    void progress();
    int fd();

    // The parts of progress(), for a loop that serves several connections. None of them waits.
    /// Takes in the completions. It does not throw.
    void collect();
    /// Asks for the next completion to wake descriptors(). If true, collect() once more.
    bool arm();
    [[nodiscard]] std::array<pollfd, 2> descriptors() const noexcept;
    /// Takes descriptors() as poll() has left them.
    void take_events(std::span<const pollfd> fds);
    void throw_if_broken() const {
        if (failure_) {
            throw Error(*failure_);
        }
    }
    /// Likewise, but first asks the server for the cause, which may take two seconds.
    void throw_cause_if_broken();

private:
    template <class Ready>
    bool await(Ready ready, const std::optional<Deadline>& deadline);
    template <class Ready>
    void await(Ready ready);
    [[noreturn]] void refuse_write() const;
    bool sleep(const Deadline& deadline);
    void note_event() noexcept;
    void return_credits();
    void accept(const Message& message);
    void fail_connection(std::error_code cause, std::string_view reason);

    std::string name_;
    ConnectOptions options_;
    Interrupt interrupt_;
    Pages bounce_; // declared first: the queue pair may write to it until it is destroyed
    Dialed dialed_;
    QueuePair& queue_pair_;
    verbs::Mr bounce_region_;
    std::size_t bounce_used_ = 0;
    std::multimap<std::uintptr_t, verbs::Mr, std::greater<>> buffers_;
    std::array<Work, QueuePair::max_long_batch> batch_;
    std::size_t batch_limit_ = QueuePair::max_batch;
    std::size_t batched_ = 0;
    std::uint64_t requests_ = 0;
    std::uint64_t replies_ = 0;
    std::uint64_t last_flush_request_ = 0;
    std::uint64_t last_mismatch_ = 0;
    /// This connection has stored a word, so any flush may be part of a commit.
    bool stores_words_ = false;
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
    bool has_pending_event_ = false; ///< an event has been consumed since progress() last returned
    Fd pending_event_;               ///< readable while has_pending_event_ is true
    Fd watcher_;
};

} // namespace rflush::detail
