// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "model.hpp"

#include <stop_token>

namespace rflush::powercut {

struct Exploration {
    static constexpr std::uint64_t default_timeout = 60;
    static constexpr std::uint64_t default_settle = 50;

    std::string run;
    std::string check;
    std::string reset;
    std::uint64_t states = 4;
    std::uint64_t sample = 0; ///< how many points; 0: all
    std::uint64_t seed = 1;
    std::uint64_t point = 0;                 ///< only this one; 0: all
    std::optional<Loss> loss;                ///< only this state
    std::uint64_t timeout = default_timeout; ///< of each command, in seconds
    std::uint64_t settle = default_settle;   ///< in milliseconds
};

/// False if a check failed, which it has then described.
bool explore(const Watch& watch, const Exploration& plan, const std::stop_token& stop);

} // namespace rflush::powercut
