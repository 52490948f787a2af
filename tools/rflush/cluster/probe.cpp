// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "probe.hpp"

#include <list>

namespace rflush::detail {

Probes probe_all(const Context& context, const std::vector<Endpoint>& replicas,
                 std::optional<std::uint64_t> log_id, const std::stop_token& stop) {
    Probes probes(replicas.size());
    std::list<Task> tasks; // whose destructors wait for them
    for (std::size_t i = 0; i < replicas.size(); ++i) {
        Probe& probe = probes[i] = {replicas[i]};
        const auto look = [&](const std::stop_token&) {
            std::unique_ptr<Source> source = context.connect(probe.endpoint, 0, stop);
            probe.header = read_header(*source);
            check_log_id(probe.header, log_id.value_or(probe.header.id), source->name());
            probe.marks = {probe.header.replica_id, source->instance()};
            probe.source = std::move(source);
        };
        tasks.emplace_back("rflush-probe", look,
                           [&](const Error& problem) { probe.problem = problem; });
    }
    tasks.clear();
    if (stop.stop_requested()) {
        throw stopped();
    }
    return probes;
}

} // namespace rflush::detail
