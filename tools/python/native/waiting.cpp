// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "waiting.hpp"

#include "values.hpp"

#include <poll.h>

#include <algorithm>
#include <limits>

namespace rflush::python {

void run_signal_handlers() {
    if (PyErr_CheckSignals() != 0) {
        throw nb::python_error();
    }
}

Wait::Wait(std::optional<double> seconds)
    : end_(std::chrono::steady_clock::now() +
           to_duration(seconds.value_or(std::numeric_limits<double>::infinity()))) {}

bool Wait::is_over() const noexcept {
    return std::chrono::steady_clock::now() >= end_;
}

std::chrono::milliseconds Wait::slice() const noexcept {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(end_ - std::chrono::steady_clock::now());
    return std::clamp(left, {}, longest_slice);
}

bool Wait::nap(int fd) const {
    pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
    const int ready =
        without_gil([&] { return poll(&entry, 1, static_cast<int>(slice().count())); });
    run_signal_handlers();
    return ready > 0;
}

} // namespace rflush::python
