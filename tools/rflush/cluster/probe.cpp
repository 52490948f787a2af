// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "probe.hpp"

#include "../log/survey.hpp"

#include <condition_variable>
#include <list>

namespace rflush::detail {
namespace {

bool is_settled(const Probe& probe) {
    return probe.stream || probe.problem;
}

/// `stop` reaches the connection only for as long as this runs.
Probe look_at(const Context& context, const Endpoint& replica, std::optional<std::uint64_t> log_id,
              unsigned int failures, const std::stop_token& stop) {
    Probe probe{replica};
    const StopLink link(stop, probe.stop);
    probe.stream = context.connect(replica, failures, probe.stop.get_token());
    probe.header = read_header(*probe.stream);
    identify({replica, probe.stream.get(), probe.header}, log_id);
    return probe;
}

} // namespace

Probes probe_all(const Context& context, const std::vector<Endpoint>& replicas,
                 std::optional<std::uint64_t> log_id, unsigned int failures,
                 const std::function<bool(const Probes&)>& enough) {
    Probes probes(replicas.size());
    std::mutex mutex;
    std::condition_variable_any changed;
    bool closed = false;
    const auto settle = [&](Probe& probe, Probe result) {
        const std::scoped_lock lock(mutex);
        if (!closed) {
            probe = std::move(result);
            changed.notify_one();
        }
    };
    std::list<Task> tasks;
    std::unique_lock lock(mutex);
    for (std::size_t i = 0; i < replicas.size(); ++i) {
        probes[i].endpoint = replicas[i];
        tasks.emplace_back(
            "rflush-probe",
            [&, i](const std::stop_token& stop) {
                settle(probes[i], look_at(context, replicas[i], log_id, failures, stop));
            },
            [&, i](const Error& problem) {
                settle(probes[i], {.endpoint = replicas[i], .problem = problem});
            });
    }
    const std::stop_token& stop = context.options().stop;
    const auto all_settled = [&] { return std::ranges::all_of(probes, is_settled); };
    changed.wait(lock, stop, [&] { return all_settled() || (enough && enough(probes)); });
    changed.wait_for(lock, stop, context.options().replica_timeout, all_settled);
    closed = true;
    if (stop.stop_requested()) {
        throw stopped();
    }
    for (Probe& probe : probes) {
        if (!is_settled(probe)) {
            probe.problem = error(Errc::timed_out, "cannot connect to {}: no answer in time",
                                  to_string(probe.endpoint));
        }
    }
    return probes;
}

} // namespace rflush::detail
