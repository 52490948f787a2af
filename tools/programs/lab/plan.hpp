// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "rule.hpp"

#include <programs/explorer/spawn.hpp>

namespace CLI {
class App;
} // namespace CLI

namespace rflush::lab {

/// What `run` and `explore` do to a command.
struct Plan {
    static constexpr std::uint64_t usual_lateness = 1000;

    program::Words command;
    program::Launch launch;
    program::Words faults;
    program::Words ignored;
    std::uint64_t seed = 1;
    std::uint64_t lateness = usual_lateness;
    std::uint64_t pid = 0;
    bool all = false;
    bool strict = false;
    bool reorder = false;
    bool limits = false;

    /// Throws if one is mistyped, or there are too many.
    [[nodiscard]] std::vector<Rule> rules() const;
    /// The same, if a kind to ignore is mistyped.
    [[nodiscard]] rxe_plan for_driver(const std::vector<Rule>& rules) const;
    /// All but the faults and the command, each after a space.
    [[nodiscard]] std::string options_to_replay() const;
};

void describe_plan(CLI::App& command, Plan& to);

} // namespace rflush::lab
