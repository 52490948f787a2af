// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "fingerprint.hpp"
#include "range_set.hpp"

#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>

namespace rflush::nbd {

/// One rflush connection, on which any number of threads have requests in flight at once.
///
/// All NBD connections share it, because a flush covers only its own rflush connection's writes.
/// After one call has thrown, all later calls throw.
class Pipeline {
public:
    struct Policy {
        Placement placement;
        bool flush_region;
        bool holds_region; ///< no other connection can change the region
        std::chrono::milliseconds timeout;
    };

    Pipeline(Connection connection, Policy policy, Fingerprint fingerprint);

    void read(std::uint64_t offset, MutableBytes data);
    void write(std::uint64_t offset, Bytes data, bool durable);
    /// Covers every write that has returned.
    void flush();

    /// Throws if the connection has been lost while nothing used it.
    void check();

    /// Call it after a failure, for the fingerprint that the next connection must find. Returns
    /// nothing if a write may have been lost, or may still land.
    [[nodiscard]] std::optional<Fingerprint> fingerprint_if_flushed();

private:
    using Lock = std::unique_lock<std::mutex>;
    using Clock = std::chrono::steady_clock;

    struct Waiter {
        Ticket ticket;
        std::condition_variable wake;
    };

    template <class Action>
    void locked(Action action);
    template <class Post, class Finish>
    void transfer(Lock& lock, std::size_t size, Post post, Finish finish);
    void fetch(Lock& lock, std::uint64_t offset, MutableBytes data);
    void probe_if_idle(Lock& lock);
    void progress();
    void post_flushes();
    void await(Lock& lock, Ticket ticket);
    void take_completions(Lock& lock, Ticket ticket);
    void throw_if_failed() const;
    [[nodiscard]] bool all_flushed() const noexcept;

    const Policy policy_;
    std::vector<std::byte> staging_;
    Registration registration_;
    Connection connection_; // destroyed first, so that nothing waits for a dead server

    std::mutex mutex_; ///< guards the connection and the members below; released only to wait
    std::vector<MutableBytes> free_slots_;
    std::condition_variable slot_freed_;
    std::list<Waiter> waiters_; ///< the first waiter polls the connection for all of them
    std::exception_ptr failure_;
    Clock::time_point last_answer_ = Clock::now();

    std::uint64_t begun_writes_ = 0;
    std::size_t unfinished_writes_ = 0; ///< a failed write stays counted
    RangeSet unflushed_;                ///< finished writes for which no flush is posted
    Ticket last_flush_;
    Fingerprint fingerprint_;
};

} // namespace rflush::nbd
