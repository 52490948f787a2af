// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/queue_pair.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

namespace rflush::detail {

/// Destroys queue pairs on background threads. Destroying one waits for any sync or page fault that
/// it has begun, and so blocks for as long as the disk stalls.
class Reaper {
public:
    Reaper();
    Reaper(const Reaper&) = delete;
    Reaper& operator=(const Reaper&) = delete;
    /// Waits until every queue pair is destroyed.
    ~Reaper();

    /// The queue pair must be in the error state, and detached from its id.
    void destroy(std::unique_ptr<QueuePair> queue_pair);
    /// How many queue pairs are not yet destroyed.
    [[nodiscard]] std::size_t backlog() const;

private:
    void add_thread();
    void run();

    mutable std::mutex mutex_; ///< guards the next three members
    std::deque<std::unique_ptr<QueuePair>> waiting_;
    std::size_t backlog_ = 0;
    bool stopping_ = false;
    std::condition_variable changed_;
    std::vector<std::thread> threads_;
};

} // namespace rflush::detail
