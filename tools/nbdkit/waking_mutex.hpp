// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <semaphore.h>

#include <mutex>
#include <utility>

namespace rflush::nbd {

/// A mutex that wakes sleeping threads only once it is unlocked. A thread that a condition variable
/// wakes often runs at once, finds the mutex taken, and sleeps again: two more context switches.
class WakingMutex {
public:
    class Sleeper {
    public:
        Sleeper() noexcept { sem_init(&semaphore_, 0, 0); }
        Sleeper(const Sleeper&) = delete;
        Sleeper& operator=(const Sleeper&) = delete;
        ~Sleeper() { sem_destroy(&semaphore_); }

    private:
        friend class WakingMutex;
        sem_t semaphore_{};
        bool is_asleep_ = false;
        Sleeper* next_ = nullptr;
    };

    void lock() { mutex_.lock(); }

    void unlock() noexcept {
        Sleeper* sleeper = std::exchange(to_wake_, nullptr);
        mutex_.unlock();
        while (sleeper != nullptr) {
            sem_post(&std::exchange(sleeper, sleeper->next_)->semaphore_);
        }
    }

    // These two need the lock.
    /// Gives the lock up until another thread has called wake().
    void sleep(Sleeper& sleeper) {
        sleeper.is_asleep_ = true;
        unlock();
        while (sem_wait(&sleeper.semaphore_) != 0) { // a signal
        }
        lock();
    }

    /// Does nothing to a thread that is awake. The last to be named is woken first.
    void wake(Sleeper& sleeper) noexcept {
        if (std::exchange(sleeper.is_asleep_, false)) {
            sleeper.next_ = std::exchange(to_wake_, &sleeper);
        }
    }

private:
    std::mutex mutex_;
    Sleeper* to_wake_ = nullptr;
};

} // namespace rflush::nbd
