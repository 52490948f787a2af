// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "waiting.hpp"

#include "values.hpp"

#include <poll.h>

#include <algorithm>
#include <limits>

namespace rflush::python {

Wait::Wait(std::optional<double> seconds)
    : end_(std::chrono::steady_clock::now() +
           to_duration(seconds.value_or(std::numeric_limits<double>::infinity()))) {}

bool Wait::is_over() const noexcept {
    return std::chrono::steady_clock::now() >= end_;
}

bool Wait::nap(int fd) const {
    constexpr std::int64_t longest_ms = 100;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(end_ - std::chrono::steady_clock::now());
    const auto length = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, longest_ms));
    pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
    const int ready = without_gil([&] { return poll(&entry, 1, length); });
    if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
    }
    return ready > 0;
}

} // namespace rflush::python
