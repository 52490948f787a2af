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
    std::uint32_t abilities = 0; ///< the server's, without the native ones that this end lacks
    std::uint32_t max_transfer = 0;
    /// The payload of a full packet, if the driver sends equal packets together; otherwise 0.
    std::uint32_t batched_payload = 0;
    Address address; ///< the server address that answered
    Path path;
    std::uint64_t hold = 0; ///< the number under which the client asked to hold the region
    bool accepted = false;  ///< if false, `welcome` came with the reject
};

/// Tries each of the server's addresses in turn.
Dialed dial(const Endpoint& server, const ConnectOptions& options,
            const Interrupt& interrupt = Interrupt({}));

/// Asks the server why a connection has ended, and waits two seconds at most. The error's text is
/// the bare reason, for the caller to add context to. Returns nothing if the server knows no cause.
std::optional<Error> inquire(const Dialed& ended, bool request_failed,
                             const ConnectOptions& options, const Interrupt& interrupt);

} // namespace rflush::detail
