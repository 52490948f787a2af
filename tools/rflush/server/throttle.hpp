// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <chrono>
#include <utility>

namespace rflush::detail {

/// A rate limit: it allows `burst` events in each period, and counts the rest.
class Throttle {
public:
    using Clock = std::chrono::steady_clock;

    static constexpr unsigned int burst = 20;
    static constexpr std::chrono::seconds period{10};

    bool lets_through() noexcept {
        if (const Clock::time_point now = Clock::now(); now >= period_ends_) {
            period_ends_ = now + period;
            passed_ = 0;
        }
        const bool passes = passed_ < burst;
        ++(passes ? passed_ : held_back_);
        return passes;
    }

    /// How many events have been suppressed since the last call.
    std::uint64_t take_count() noexcept { return std::exchange(held_back_, 0); }

private:
    Clock::time_point period_ends_;
    std::uint64_t passed_ = 0;
    std::uint64_t held_back_ = 0;
};

} // namespace rflush::detail
