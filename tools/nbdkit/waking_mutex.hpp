// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <mutex>
#include <utility>

namespace rflush::nbd {

/// A mutex that wakes chosen sleepers only once it is unlocked, and all of them in one system call.
/// A thread that a condition variable wakes often runs at once, finds the mutex taken, and sleeps
/// again. Waking threads one by one lets each of them interrupt the waker.
class WakingMutex {
public:
    class Sleeper {
        friend class WakingMutex;
        std::uint32_t bit_ = 0; ///< its bit of the futex's set, or 0 while it is awake
    };

    void lock() { mutex_.lock(); }
    void unlock() noexcept { release(); }

    // These two need the lock.
    /// Gives the lock up until another thread has called wake().
    void sleep(Sleeper& sleeper) {
        // Sleepers that share a bit wake each other in vain.
        const std::uint32_t bit = sleeper.bit_ = 1U << sleeps_++ % 32;
        while (sleeper.bit_ != 0) {
            futex(FUTEX_WAIT_BITSET_PRIVATE, release(), bit);
            lock();
        }
    }

    /// Does nothing to a thread that is awake.
    void wake(Sleeper& sleeper) noexcept { to_wake_ |= std::exchange(sleeper.bit_, 0); }

private:
    /// Unlocks and wakes. Returns the futex's value as of the unlocking.
    std::uint32_t release() noexcept {
        const std::uint32_t bits = std::exchange(to_wake_, 0);
        const std::uint32_t value = bits != 0 ? ++wakes_ : wakes_.load();
        mutex_.unlock();
        if (bits != 0) {
            futex(FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, bits);
        }
        return value;
    }

    void futex(int operation, std::uint32_t value, std::uint32_t bits) noexcept {
        syscall(SYS_futex, &wakes_, operation, value, nullptr, nullptr, bits);
    }

    std::mutex mutex_;
    std::atomic<std::uint32_t> wakes_ = 0; ///< the futex
    std::uint32_t to_wake_ = 0;
    unsigned int sleeps_ = 0;
};

} // namespace rflush::nbd
