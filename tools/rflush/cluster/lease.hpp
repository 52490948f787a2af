// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "context.hpp"

#include <atomic>

namespace rflush::detail {

/// Says who is asking for the lease: the host, the process, and a random number.
std::string new_candidate();

/// Renews a lease that has been won, and frees it at the end. Nothing is unsafe without it.
class Lease {
public:
    Lease(Coordinator& coordinator, std::string candidate, std::chrono::seconds time);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// While it is not wanted, a standby may have it.
    void want(bool wanted) noexcept { wanted_ = wanted; }

private:
    void keep(const std::stop_token& stop);

    Coordinator& coordinator_;
    std::string candidate_;
    std::chrono::seconds time_;
    std::atomic<bool> wanted_ = true;
    std::optional<Task> task_;
};

} // namespace rflush::detail
