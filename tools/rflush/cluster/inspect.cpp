// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "../log/cursor.hpp"
#include "admin.hpp"
#include "probe.hpp"

namespace rflush {
namespace detail {
namespace {

/// The header has no record's number but the first, so the last takes a walk to the end. With
/// `reads_all` that walk starts at the head.
Sequence find_last(Probe& probe, bool reads_all) {
    for (Source& source = *probe.source;;) {
        const LogHeader& header = probe.header = read_log_header(source);
        try {
            Cursor cursor(source, header.capacity,
                          reads_all ? header.state.head : place_before(source, header, UINT64_MAX),
                          header.state.tail);
            while (!cursor.at_end()) {
                cursor.next();
            }
            return cursor.place().sequence - 1;
        } catch (const Error& problem) {
            // A writer that has moved the records meanwhile makes them look damaged.
            if (problem.code() != Errc::damaged || only_grew(header, read_header(source))) {
                throw;
            }
        }
    }
}

/// A replica that holds records is left as ReplicaState::behind.
ReplicaStatus status_of(Probe& probe, bool reads_all) {
    ReplicaStatus status{.replica = probe.endpoint, .capacity = probe.header.capacity};
    try {
        if (probe.problem) {
            throw Error(*probe.problem);
        }
        status.state = probe.header.is_blank() ? ReplicaState::blank : ReplicaState::behind;
        if (!probe.header.is_blank()) {
            status.last = find_last(probe, reads_all);
            status.first = probe.header.state.head.sequence;
        }
    } catch (const Error& problem) {
        if (is_stop(problem)) {
            throw;
        }
        status.state = is_transient(problem) ? ReplicaState::unreachable : ReplicaState::unusable;
        status.problem = problem.what();
    }
    return status;
}

/// Fills in the log's extent, from the replica in sync that has the fewest records.
void sum_up(LogStatus& log, const Probes& probes) {
    std::optional<std::uint64_t> used;
    std::uint64_t capacity = UINT64_MAX;
    for (std::size_t i = 0; i < probes.size(); ++i) {
        const ReplicaStatus& one = log.replicas[i];
        const State& state = probes[i].header.state;
        if (one.state == ReplicaState::in_sync && (!used || one.last < log.last)) {
            log.first = one.first;
            log.last = one.last;
            used = state.tail - state.head.position;
        }
        if (one.state == ReplicaState::in_sync || one.state == ReplicaState::catching_up) {
            capacity = std::min(capacity, one.capacity);
        }
    }
    log.free_space = used ? capacity - std::min(capacity, *used) : 0;
}

} // namespace

LogStatus inspect(const Context& context, Coordinator& coordinator) {
    const std::stop_token& stop = context.options().stop;
    const LogFacts facts = load_existing(coordinator, stop);
    LogStatus log{.epoch = facts.set_epoch, .writer = coordinator.holder(stop)};
    Probes probes = probe_all(context, united(facts.replicas, facts.in_sync), facts.log_id, stop);
    for (Probe& probe : probes) {
        ReplicaStatus& one = log.replicas.emplace_back(status_of(probe, false));
        const bool knows_id =
            probe.source && !probe.header.is_blank() && !facts.in_sync_ids.empty();
        one.in_set = knows_id ? std::ranges::count(facts.in_sync_ids, probe.header.replica_id) != 0
                              : contains(facts.in_sync, one.replica);
        one.leaving = !contains(facts.replicas, one.replica);
        if (one.state != ReplicaState::behind) {
            continue;
        }
        if (const auto report =
                std::ranges::find(facts.damaged, one.replica, &DamageReport::replica);
            report != facts.damaged.end() && report->sequence >= one.first) {
            one.problem =
                fmt::format("record {} is damaged, until a writer repairs it", report->sequence);
        }
        if (one.in_set && probe.header.state.epoch >= facts.set_epoch) {
            one.state = ReplicaState::in_sync;
        } else if (probe.header.claim == facts.epoch && !log.writer.empty()) {
            one.state = ReplicaState::catching_up;
        }
    }
    sum_up(log, probes);
    return log;
}

// Tails are compared with a first reading, so a live writer does not make a replica look behind.
LogStatus inspect(const Context& context) {
    const auto rank = [](const Probe& probe) {
        return std::tuple(!probe.header.is_blank(), probe.header.state.epoch,
                          probe.header.state.tail);
    };
    Probes probes = probe_all(context, context.options().replicas, {}, context.options().stop);
    const Probe& newest = *std::ranges::max_element(probes, {}, rank);
    const auto newest_rank = rank(newest);
    const std::uint64_t id = newest.header.id;
    LogStatus log;
    for (Probe& probe : probes) {
        if (!probe.header.is_blank() && probe.header.id != id) {
            probe.problem = error(Errc::foreign_region, "{} holds another log than {}",
                                  to_string(probe.endpoint), to_string(newest.endpoint));
        }
        ReplicaStatus& one = log.replicas.emplace_back(status_of(probe, true));
        if (one.state == ReplicaState::behind && rank(probe) >= newest_rank) {
            one.state = ReplicaState::in_sync;
        }
        log.epoch = std::max(log.epoch, probe.problem ? 0 : probe.header.claim);
    }
    sum_up(log, probes);
    return log;
}

} // namespace detail

std::string_view to_string(ReplicaState state) noexcept {
    constexpr std::array names{"in sync", "catching up", "behind",
                               "blank",   "unreachable", "unusable"};
    static_assert(names.size() == static_cast<std::size_t>(ReplicaState::unusable) + 1);
    return state <= ReplicaState::unusable ? names[static_cast<std::size_t>(state)] : "unknown";
}

LogStatus inspect_log(Coordinator& coordinator, const ClusterOptions& options) {
    return detail::inspect(detail::Context(options), coordinator);
}

LogStatus inspect_log(const std::vector<Endpoint>& replicas, const ConnectOptions& options) {
    detail::check_list(replicas);
    return detail::inspect(detail::Context({.replicas = replicas, .connection = options}));
}

} // namespace rflush
