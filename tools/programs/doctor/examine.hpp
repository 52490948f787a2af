// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/rxe_refusal.h>

#include <string>
#include <vector>

/// What rflush-doctor finds out about this machine.
namespace rflush::doctor {

struct Finding {
    std::string topic;
    std::string text;
    std::string fix{}; ///< a command; empty if nothing is wrong
    rxe_refusal refusal = RXE_REFUSAL_NONE;
};

struct Examination {
    std::vector<Finding> findings;
    bool can_answer = false;          ///< a device that is up has the persistent FLUSH
    bool can_send = false;            ///< and rdma-core can post it
    std::vector<std::string> durable; ///< the paths on which one is granted
};

/// Tries `paths`, or if there are none and `serving`, all persistent memory.
Examination examine(const std::vector<std::string>& paths, bool serving);

} // namespace rflush::doctor
