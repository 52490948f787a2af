// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

/// Waiting for a condition, in the C++ tests.
namespace waiting {

/// Polls often at first, and less often as the wait grows. False if the time runs out.
inline bool eventually(const std::function<bool()>& condition,
                       std::chrono::seconds patience = std::chrono::seconds(40)) {
    using Clock = std::chrono::steady_clock;
    constexpr Clock::duration longest_pause = std::chrono::milliseconds(50);
    for (const auto start = Clock::now(); !condition();) {
        const auto waited = Clock::now() - start;
        if (waited > patience) {
            return false;
        }
        std::this_thread::sleep_for(std::min(waited / 8, longest_pause));
    }
    return true;
}

} // namespace waiting
