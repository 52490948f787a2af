// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/format.hpp"
#include "context.hpp"

namespace rflush::detail {

/// A first look at a replica: a connection and its header, or else why there is none.
struct Probe {
    Endpoint endpoint;
    std::stop_source stop{}; ///< ends the connection
    std::unique_ptr<Stream> stream{};
    LogHeader header{};
    std::optional<Error> problem{};
};

using Probes = std::vector<Probe>;

/// Looks at all replicas at once. One that holds a log other than `log_id` has a problem. Once
/// those that have answered are `enough`, the rest get only the replica time-out.
Probes probe_all(const Context& context, const std::vector<Endpoint>& replicas,
                 std::optional<std::uint64_t> log_id, unsigned int failures = 0,
                 const std::function<bool(const Probes&)>& enough = {});

} // namespace rflush::detail
