// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/queue_pair.hpp"
#include "interrupt.hpp"

#include <rflush/connection.hpp>

namespace rflush::detail {

/// A client's established connection, and what the two ends learnt of each other.
struct Dialed {
    verbs::EventChannel events;
    verbs::CmId id;
    verbs::Pd pd;
    verbs::CompChannel completions;
    std::unique_ptr<QueuePair> queue_pair;
    Welcome welcome;
    std::uint32_t abilities = 0; ///< the server's, less the native ones that this end lacks
    std::uint32_t max_transfer = 0;
};

/// Tries each of the server's addresses in turn.
Dialed dial(const Endpoint& server, const ConnectOptions& options,
            const Interrupt& interrupt = Interrupt({}));

} // namespace rflush::detail
