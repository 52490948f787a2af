// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "model.hpp"

#include <programs/explorer/explorer.hpp>

namespace rflush::powercut {

struct Exploration : program::Search {
    static constexpr std::uint64_t default_settle = 50;

    std::string run;
    std::uint64_t states = 4;
    std::optional<Loss> loss;              ///< only this state
    std::uint64_t settle = default_settle; ///< in milliseconds
};

/// False if a check failed, which it has then described.
bool explore(const Watch& watch, const Exploration& plan, const std::stop_token& stop);

} // namespace rflush::powercut
