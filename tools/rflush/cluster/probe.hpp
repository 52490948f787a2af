// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "context.hpp"

namespace rflush::detail {

/// A first look at a replica: a connection and its header, or else why there is none.
struct Probe {
    Endpoint endpoint;
    std::unique_ptr<Source> source{};
    LogHeader header{};
    Marks marks{};
    std::optional<Error> problem{};
};

using Probes = std::vector<Probe>;

/// Looks at all replicas at once. One that holds a log other than `log_id` has a problem.
Probes probe_all(const Context& context, const std::vector<Endpoint>& replicas,
                 std::optional<std::uint64_t> log_id, const std::stop_token& stop);

} // namespace rflush::detail
