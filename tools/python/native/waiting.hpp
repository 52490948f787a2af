// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Waits that may have no end, and so have to let Python handle its signals.
#pragma once

#include "gil.hpp"

#include <chrono>
#include <future>
#include <optional>

namespace rflush::python {

/// Throws what a handler raises, such as KeyboardInterrupt.
void run_signal_handlers();

class Wait {
public:
    static constexpr std::chrono::milliseconds longest_slice{100};

    /// Without a number of seconds, for ever.
    explicit Wait(std::optional<double> seconds);

    [[nodiscard]] bool is_over() const noexcept;

    /// How long to sleep next. It is short, so that the caller notices signals and what other
    /// threads do.
    [[nodiscard]] std::chrono::milliseconds slice() const noexcept;

    /// Sleeps for a slice without the GIL, and then runs the signal handlers. True if `fd` is
    /// readable. It does no harm if another thread closes `fd`.
    bool nap(int fd) const;

private:
    std::chrono::steady_clock::time_point end_;
};

/// For a wait that cannot be sliced: returns `step()`, which runs in a thread of its own. If a
/// signal handler raises meanwhile, `abandon()` has to make the step end.
template <class Step, class Abandon>
auto interruptibly(Step step, Abandon abandon) {
    auto result = std::async(std::launch::async, step);
    try {
        while (without_gil([&] { return result.wait_for(Wait::longest_slice); }) !=
               std::future_status::ready) {
            run_signal_handlers();
        }
    } catch (...) {
        abandon();
        without_gil([&] { result = {}; });
        throw;
    }
    return result.get();
}

} // namespace rflush::python
