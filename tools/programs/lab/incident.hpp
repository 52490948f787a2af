// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <programs/common/program.hpp>
#include <rflush/common/system.hpp>

#include <rdma/rxe_cause.h>

namespace rflush::lab {

struct Incident : rxe_incident {
    std::string device;

    [[nodiscard]] bool is_finding() const noexcept { return outcome == RXE_OUTCOME_FINDING; }
    /// One sentence: who did what, and why.
    [[nodiscard]] std::string text() const;
    /// What to do about it, as a line to put below that; or nothing.
    [[nodiscard]] std::string advice() const;
    [[nodiscard]] std::vector<program::Field> fields() const;
};

/// The records of all devices, as far as this user may see them.
class Records {
public:
    Records();

    /// What is new, or has been repeated, since the last call; the latest comes last.
    std::vector<Incident> news();
    /// Whether the driver has been unloaded, after which there are no more news.
    [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }

private:
    detail::Fd file_;
    std::vector<rxe_listed_incident> buffer_;
    bool has_ended_ = false;
};

} // namespace rflush::lab
