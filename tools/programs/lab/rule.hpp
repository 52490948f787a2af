// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/rxe_lab.h>

#include <string>

namespace rflush::lab {

/// One --fault.
struct Rule {
    std::string text;
    rxe_rule is{};
    bool has_chance = false;

    /// Whether it leaves none of its candidates out.
    [[nodiscard]] bool takes_all() const noexcept {
        return is.nth == 0 && is.every == 0 && !has_chance;
    }
};

/// Throws an error that names the slip, and the right spelling.
Rule parse_rule(const std::string& text);

/// As a rule has it: "drop", or for an event its type.
std::string fault_name(std::uint64_t fault);

} // namespace rflush::lab
