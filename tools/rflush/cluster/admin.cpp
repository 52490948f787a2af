// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What operators ask of a writer, through the coordinator.
#include "admin.hpp"
#include "leader.hpp"
#include "probe.hpp"
#include "replica_reader.hpp"

namespace rflush {
namespace detail {

void move_to(const Context& context, Coordinator& coordinator,
             const std::vector<Endpoint>& replicas) {
    check_list(replicas);
    const std::stop_token& stop = context.options().stop;
    const LogFacts known = load_existing(coordinator, stop);
    const Probes probes = probe_all(context, united(replicas, known.in_sync), known.log_id, stop);
    std::uint64_t used = 0;
    for (const Probe& probe : probes) {
        for (const Probe& earlier : std::span(probes.data(), &probe)) {
            if (contains(replicas, probe.endpoint) && probe.marks.match(earlier.marks)) {
                throw same_replica(probe.endpoint, earlier.endpoint);
            }
        }
        if (contains(known.in_sync, probe.endpoint)) {
            used = std::max(used, probe.header.state.tail - probe.header.state.head.position);
        }
    }
    for (const Probe& probe : probes) {
        if (contains(united(known.replicas, known.in_sync), probe.endpoint)) {
            continue;
        }
        if (probe.problem) {
            throw ReplicaError(*probe.problem, probe.endpoint);
        }
        if (probe.header.capacity < used) {
            fail(Errc::log_full,
                 "cannot move {} bytes of records to {}: it has room for {}; offer a larger region",
                 used, to_string(probe.endpoint), probe.header.capacity);
        }
    }
    change_facts(coordinator, known.log_id, stop,
                 [&](LogFacts& facts) { facts.replicas = replicas; });
}

void ask_to_trim(const Context& context, Coordinator& coordinator, Sequence first) {
    const std::stop_token& stop = context.options().stop;
    const LogFacts known = load_existing(coordinator, stop);
    // The request outlasts this writer, and the next may give later numbers to other records.
    ReplicaReader reader(context, coordinator, known.log_id);
    reader.use(known.in_sync);
    check_sequence("trim up to", std::max<Sequence>(first, 1), 1,
                   reader.commit_index(known.set_epoch).end.sequence - 1);
    change_facts(coordinator, known.log_id, stop,
                 [&](LogFacts& facts) { facts.trim = std::max(facts.trim, first); });
}

} // namespace detail

void move_log(Coordinator& coordinator, const std::vector<Endpoint>& replicas,
              const ClusterOptions& options) {
    detail::move_to(detail::Context(options), coordinator, replicas);
}

void request_trim(Coordinator& coordinator, Sequence first, const ClusterOptions& options) {
    detail::ask_to_trim(detail::Context(options), coordinator, first);
}

void adopt_log(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
               bool force) {
    using Purpose = detail::EngineOptions::Purpose;
    const detail::Leader writer(std::move(coordinator), options, {},
                                force ? Purpose::adopt_partially : Purpose::adopt);
}

} // namespace rflush
