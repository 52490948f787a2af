// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "gathering.hpp"
#include "history.hpp"
#include "waking_mutex.hpp"

#include <exception>
#include <functional>
#include <list>

namespace rflush::nbd {

/// One rflush connection, on which any number of threads have requests in flight at once.
///
/// All NBD connections share it, because a flush covers only its own rflush connection's writes.
/// One flush is in flight at a time, and covers every write before it. The durable writes and the
/// flush requests that come meanwhile share the next. After one call has thrown, all later calls
/// throw.
class Pipeline {
public:
    struct Policy {
        Placement placement;
        bool flush_region;
        bool holds_region; ///< no other connection can change the region
        std::uint64_t most_unflushed;
        std::chrono::milliseconds timeout;
    };

    /// It has the history to itself until it has failed. The unflushed writes there are sent again
    /// by the first flush(), which has to precede any read.
    Pipeline(Connection connection, Policy policy, History& history);

    void read(std::uint64_t offset, MutableBytes data);
    void write(std::uint64_t offset, Bytes data, bool durable);
    /// Covers every write that has returned.
    void flush();

    /// Throws if the connection has been lost while nothing used it.
    void check();

private:
    using Lock = std::unique_lock<WakingMutex>;
    using Clock = std::chrono::steady_clock;
    using Condition = std::function<bool()>;

    struct Waiter {
        Condition is_done;
        WakingMutex::Sleeper sleeper;
    };

    struct Read {
        std::uint64_t offset;
        MutableBytes unposted;
        std::size_t missing; ///< bytes that have not arrived
    };

    /// A piece of a read or a write, which occupies a slot.
    struct Transfer {
        MutableBytes slot;
        Ticket ticket{};
        bool ends_write = false;
        Read* read = nullptr;
        std::byte* destination = nullptr;
    };

    struct Flush {
        Ticket ticket;
        std::uint64_t end; ///< it covers the writes before this number
    };

    template <class Action>
    void locked(Action action);
    void throw_if_failed() const;
    void await(Lock& lock, Condition is_done);
    void await_news(Lock& lock);
    void progress();
    void fetch(Lock& lock, std::uint64_t offset, MutableBytes data);
    void flush_all(Lock& lock);

    void advance();
    void take_completions(Clock::time_point now);
    [[nodiscard]] bool has_slot(bool for_read) const noexcept;
    Transfer& take_slot(std::size_t length);
    void post_reads();
    void post_writes(Clock::time_point now);
    [[nodiscard]] std::vector<Range> unflushed_ranges() const;

    const Policy policy_;
    std::vector<std::byte> staging_;
    std::size_t slot_size_;
    Registration registration_;
    Connection connection_; // destroyed first, so that nothing waits for a dead server

    WakingMutex mutex_; ///< guards the connection and the members below; released only to wait
    History& history_;
    std::list<Waiter> waiters_;
    bool is_polled_ = false; ///< one of the waiters polls the connection for all of them
    std::exception_ptr failure_;
    Clock::time_point last_answer_ = Clock::now();

    std::deque<Read*> reads_;        ///< those with pieces to post, which take turns
    std::deque<Transfer> transfers_; ///< in flight, oldest first
    std::size_t reads_in_flight_ = 0;
    std::size_t slots_taken_ = 0; ///< the slots form a ring
    std::vector<Write> batch_;

    // Each of these is the number of a write in the history, and speaks of the writes before it.
    std::uint64_t posted_;
    std::uint64_t landed_;
    std::uint64_t to_post_ = 0; ///< they may not wait for the next flush
    std::uint64_t to_flush_ = 0;
    /// The next flush goes out once these are posted, so that later writes cannot hold it off.
    std::optional<std::uint64_t> next_flush_;

    Gathering gathering_;
    std::optional<Clock::time_point> gathering_until_;
    std::size_t posted_bytes_ = 0; ///< of the write that `posted_` names
    std::optional<Flush> flush_;   ///< in flight
};

} // namespace rflush::nbd
