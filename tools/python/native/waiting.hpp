// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Waits that may have no end.
#pragma once

#include <chrono>
#include <optional>

namespace rflush::python {

class Wait {
public:
    /// Without a number of seconds, for ever.
    explicit Wait(std::optional<double> seconds);

    [[nodiscard]] bool is_over() const noexcept;

    /// Sleeps without the GIL, and then runs Python's signal handlers, which may throw. True if
    /// `fd` is readable. It sleeps only briefly, so that the caller notices what other threads do,
    /// and so it does no harm if one of them closes `fd`.
    bool nap(int fd) const;

private:
    std::chrono::steady_clock::time_point end_;
};

} // namespace rflush::python
