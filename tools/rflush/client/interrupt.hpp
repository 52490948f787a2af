// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/fail.hpp"
#include "../common/system.hpp"

#include <sys/eventfd.h>

#include <stop_token>

namespace rflush::detail {

inline Error stopped() {
    return {std::make_error_code(std::errc::operation_canceled), "stopped on request"};
}

inline bool is_stop(const Error& problem) noexcept {
    return problem.code() == std::errc::operation_canceled;
}

/// A stop token that poll() can wait for.
class Interrupt {
public:
    explicit Interrupt(const std::stop_token& stop)
        : token_(stop), event_(stop.stop_possible() ? make_event() : Fd()),
          callback_(stop, Ring{event_.get()}) {}

    [[nodiscard]] const std::stop_token& token() const noexcept { return token_; }
    /// An entry for poll(). If the token can never be stopped, its descriptor is -1, which poll()
    /// ignores.
    [[nodiscard]] pollfd entry() const noexcept {
        return {.fd = event_.get(), .events = POLLIN, .revents = 0};
    }

    /// As wait_readable(), but throws once a stop is requested.
    [[nodiscard]] bool wait_readable(int fd, const Deadline& deadline) const {
        std::array fds{pollfd{.fd = fd, .events = POLLIN, .revents = 0}, entry()};
        const bool ready = wait_for(fds, deadline);
        if (token_.stop_requested()) {
            throw stopped();
        }
        return ready;
    }
    /// Sleeps, but throws once a stop is requested.
    void pause(std::chrono::milliseconds time) const {
        static_cast<void>(wait_readable(-1, Deadline(time)));
    }

private:
    struct Ring {
        int fd;
        void operator()() const noexcept { eventfd_write(fd, 1); }
    };

    std::stop_token token_;
    Fd event_;
    std::stop_callback<Ring> callback_;
};

} // namespace rflush::detail
