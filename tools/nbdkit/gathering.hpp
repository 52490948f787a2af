// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace rflush::nbd {

/// Decides how long a flush waits for more requests to share it.
///
/// Where the server answers faster than NBD delivers requests, each would have a flush of its own,
/// however many the client has in flight. So a flush waits for as many requests as were there last
/// time. A client with one in flight then never waits, except for a rare trial that looks for more.
class Gathering {
public:
    using Clock = std::chrono::steady_clock;

    void on_request() noexcept { ++requests_; }

    /// For a flush that could go out: the time until which it should wait, if at all.
    std::optional<Clock::time_point> wait_until(Clock::time_point now) noexcept {
        if (requests_ >= (flushes_to_trial_ == 0 ? most_requests : expected_)) {
            return std::nullopt;
        }
        started_ = started_.value_or(now);
        if (requests_ != requests_seen_) {
            requests_seen_ = requests_;
            end_ = std::min(now + std::min(2 * round_trip_, longest_gap), *started_ + longest_wait);
        }
        return now < end_ ? std::optional(end_) : std::nullopt;
    }

    void on_posted(Clock::time_point now) noexcept {
        if (flushes_to_trial_-- == 0) {
            trial_interval_ = requests_ > expected_
                                  ? shortest_interval
                                  : std::min(2 * trial_interval_, longest_interval);
            flushes_to_trial_ = trial_interval_;
        }
        expected_ = requests_;
        requests_ = requests_seen_ = 0;
        started_.reset();
        posted_at_ = now;
    }

    void on_completed(Clock::time_point now) noexcept {
        round_trip_ = now - posted_at_;
        expected_ = std::min(expected_ + requests_, most_requests);
    }

private:
    static constexpr unsigned int most_requests = 16; ///< nbdkit's threads for one connection
    static constexpr Clock::duration longest_gap = std::chrono::microseconds(250);
    static constexpr Clock::duration longest_wait = std::chrono::milliseconds(1);
    /// In flushes, from one trial to the next.
    static constexpr unsigned int shortest_interval = 8;
    static constexpr unsigned int longest_interval = 128;

    unsigned int requests_ = 0; ///< that wait for the next flush
    unsigned int requests_seen_ = 0;
    unsigned int expected_ = 1;
    unsigned int trial_interval_ = shortest_interval;
    unsigned int flushes_to_trial_ = shortest_interval;
    std::optional<Clock::time_point> started_;
    Clock::time_point end_;
    Clock::time_point posted_at_;
    Clock::duration round_trip_{};
};

} // namespace rflush::nbd
