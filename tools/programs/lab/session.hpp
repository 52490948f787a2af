// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <rdma/rxe_lab.h>

namespace rflush::lab {

/// While it lives, the plan applies to the processes that this one starts.
class Session {
public:
    explicit Session(const rxe_plan& plan);

    /// Throws if the driver has been unloaded meanwhile.
    [[nodiscard]] rxe_progress progress() const;

private:
    detail::Fd control_;
};

/// Lets held requests go on, and returns how many there were.
std::uint64_t release_holds();

} // namespace rflush::lab
