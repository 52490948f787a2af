// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/writer.hpp"
#include "lease.hpp"

namespace rflush::detail {

/// A log that has been taken over. Its in-sync set is recorded, and nothing is acknowledged yet.
struct Victory {
    LogFacts facts;
    Writer::Estate estate;               ///< its replicas are in the order of facts.in_sync
    std::vector<std::stop_source> stops; ///< each ends one of their connections
    std::unique_ptr<Lease> lease;
};

/// Waits for the lease, and takes the log over. It tries again for as long as that may help.
Victory campaign(const Context& context, Coordinator& coordinator);

} // namespace rflush::detail
