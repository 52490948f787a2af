// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "context.hpp"

#include <atomic>
#include <condition_variable>
#include <set>

namespace rflush::detail {

/// Lets any number of threads share one engine. A thread that has to wait polls the channels
/// itself, unless another already does, so an append costs no switch of threads. Connecting and
/// calls to the coordinator get threads of their own. Nothing waits for those, or for a replica,
/// under the lock.
class EventLoop {
public:
    using Lock = std::unique_lock<std::mutex>;

    EventLoop(const Context& context, Coordinator& coordinator, EngineOptions options);

    [[nodiscard]] Lock lock() { return Lock(mutex_); }

    /// Counts the threads that are waiting for the lock in order to append. They share a commit.
    std::atomic<std::size_t> appends_coming = 0;

    // These need the lock.
    [[nodiscard]] Engine& engine() noexcept { return driver_.engine(); }
    /// Lets the engine act on a command.
    void step();
    /// Gives the user the engine's notices.
    void deliver_notices(Lock& lock);
    /// False if `is_done` does not hold in time. Throws if the engine ends first.
    bool await(Lock& lock, const std::function<bool()>& is_done,
               milliseconds timeout = milliseconds::max());
    /// Likewise, until that record is acknowledged.
    bool await_record(Lock& lock, Sequence sequence, milliseconds timeout);
    /// Readable from when more is acknowledged or the engine ends, until take_news().
    int news_fd();
    /// Throws if the engine has ended, and nothing was acknowledged since the last call.
    void take_news();

    // These take the lock.
    void end(const Error& cause);
    /// For a thread of its own: polls while no caller does, until a stop or the engine's end. It
    /// calls `after_round` under the lock.
    void run_in_background(const std::stop_token& stop, const std::function<void()>& after_round);

private:
    /// A wait for something other than a channel.
    struct BlockingCall {
        ConnectionId connection = 0;    ///< 0 for a call to the coordinator
        std::function<void()> report{}; ///< gives the result to the engine
        std::atomic<bool> is_done = false;
        std::optional<Task> task{};
    };

    bool is_gathering();
    bool has_returning_callers();
    void hand_over();
    bool wait_until(Lock& lock, const std::function<bool()>& is_done, milliseconds timeout);
    void poll(Lock& lock, milliseconds longest);
    void take(Action& action);
    void start_blocking_call(ConnectionId connection,
                             std::function<std::function<void()>(const std::stop_token&)> work);

    const Context& context_;
    Coordinator& coordinator_;
    Fd wake_ = make_event(); ///< for the thread that polls

    std::mutex mutex_; ///< guards all below
    Driver driver_;
    std::vector<action::Notice> notices_;
    bool is_polled_ = false;
    std::uint64_t calls_ = 0; ///< counts the waits, so that the background thread can keep out
    std::condition_variable changed_;
    std::size_t sleepers_ = 0;        ///< on `changed_`
    std::multiset<Sequence> awaited_; ///< by await_record()
    Place notified_;                  ///< the acknowledged end at the last step
    std::size_t other_waiters_ = 0;
    Fd news_;
    bool has_news_ = false;
    Place reported_;
    std::list<BlockingCall> blocking_calls_;
    std::stop_callback<std::function<void()>> on_stop_;
};

} // namespace rflush::detail
