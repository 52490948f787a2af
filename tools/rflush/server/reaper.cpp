// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "reaper.hpp"

namespace rflush::detail {

Reaper::Reaper() {
    add_thread();
}

Reaper::~Reaper() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) {
        thread.join();
    }
}

void Reaper::add_thread() {
    threads_.reserve(threads_.size() + 1);
    threads_.push_back(start_thread("rflush-reaper", [this] { run(); }));
}

// Starts another thread if all are busy, so that a stuck queue pair does not delay the others.
void Reaper::destroy(std::unique_ptr<QueuePair> queue_pair) {
    // This exceeds the number of disk operations that the driver runs at once for one region.
    constexpr std::size_t most_threads = 64;
    std::unique_lock lock(mutex_);
    waiting_.push_back(std::move(queue_pair));
    const bool all_taken = ++backlog_ > threads_.size();
    lock.unlock();
    changed_.notify_one();
    if (all_taken && threads_.size() < most_threads) {
        try {
            add_thread();
        } catch (const Error&) {
            return; // an existing thread will destroy the queue pair later
        }
    }
}

std::size_t Reaper::backlog() const {
    const std::scoped_lock lock(mutex_);
    return backlog_;
}

void Reaper::run() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
        if (waiting_.empty()) {
            return;
        }
        std::unique_ptr<QueuePair> queue_pair = std::move(waiting_.front());
        waiting_.pop_front();
        lock.unlock();
        queue_pair.reset();
        lock.lock();
        --backlog_;
    }
}

} // namespace rflush::detail
