// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "coordinated.hpp"
#include "waiting.hpp"

#include <rflush/log_admin.hpp>

namespace rflush::python {
namespace {

RFLUSH_ANNOTATION(PythonStatus, "rflush._values.LogStatus");

PythonStatus status_of(const LogStatus& log) {
    nb::list replicas;
    for (const ReplicaStatus& one : log.replicas) {
        replicas.append(from_values("ReplicaStatus")(to_python(one.replica), one.state, one.in_set,
                                                     one.leaving, one.first, one.last, one.capacity,
                                                     to_python(one.problem)));
    }
    return nb::borrow<PythonStatus>(from_values("LogStatus")(
        log.epoch, to_python(log.writer), log.first, log.last, log.free_space, replicas));
}

/// Returns `step(coordinator, options)`.
template <class Step>
auto operate(const PythonCoordinator& log, const ClusterOptions& given, Step step) {
    std::stop_source stop;
    const ClusterOptions options = log.complete(given, stop);
    return interruptibly([&] { return step(*log.coordinator, options); },
                         [&] { stop.request_stop(); });
}

} // namespace

void bind_log_admin(nb::module_& module) {
    nb::enum_<ReplicaState>(module, "ReplicaState", "What inspect_log() found of a replica.")
        .value("IN_SYNC", ReplicaState::in_sync, "It has every acknowledged record.")
        .value("CATCHING_UP", ReplicaState::catching_up, "The writer is bringing it up to date.")
        .value("BEHIND", ReplicaState::behind, "It lacks records.")
        .value("BLANK", ReplicaState::blank, "It holds no log.")
        .value("UNREACHABLE", ReplicaState::unreachable, "It does not answer.")
        .value("UNUSABLE", ReplicaState::unusable, "It is damaged, or not this log's.");
    def_coordinated<const PythonCoordinator&>(
        module, "inspect_log",
        [](const PythonCoordinator& log, const ClusterOptions& given) {
            return status_of(operate(log, given, [](auto& coordinator, const auto& options) {
                return inspect_log(coordinator, options);
            }));
        },
        "Ask the coordinator and all the replicas how the log stands.", "coordinator"_a,
        nb::kw_only());
    def_connecting<const Addresses&>(
        module, "inspect_log",
        [](const Addresses& replicas, const ConnectOptions& options) {
            const std::vector<Endpoint> endpoints = to_endpoints(replicas);
            return status_of(without_gil([&] { return inspect_log(endpoints, options); }));
        },
        "The same for a log that has no coordinator. It reads all records.", "replicas"_a,
        nb::kw_only());
    def_coordinated<const PythonCoordinator&, const Addresses&>(
        module, "move_log",
        [](const PythonCoordinator& log, const Addresses& replicas, const ClusterOptions& given) {
            const std::vector<Endpoint> endpoints = to_endpoints(replicas);
            operate(log, given, [&](auto& coordinator, const auto& options) {
                move_log(coordinator, endpoints, options);
            });
        },
        "Make these the log's replicas. The writer fills the new ones in the background.",
        "coordinator"_a, "replicas"_a, nb::kw_only());
    def_coordinated<const PythonCoordinator&, Sequence>(
        module, "request_trim",
        [](const PythonCoordinator& log, Sequence first, const ClusterOptions& given) {
            operate(log, given, [&](auto& coordinator, const auto& options) {
                request_trim(coordinator, first, options);
            });
        },
        "Ask the writer, or else the next one, to discard the records before `first`.",
        "coordinator"_a, "first"_a, nb::kw_only());
    def_coordinated<const PythonCoordinator&, const Addresses&, bool>(
        module, "adopt_log",
        [](const PythonCoordinator& log, const Addresses& replicas, bool force,
           ClusterOptions given) {
            given.replicas = to_endpoints(replicas);
            operate(log, given, [&](auto& /*coordinator*/, const auto& options) {
                adopt_log(log.coordinator, options, force);
            });
        },
        "Make this coordinator the log's, and go by what these replicas hold.", "coordinator"_a,
        "replicas"_a, nb::kw_only(), "force"_a = false);
    def_connecting<const Addresses&, bool>(
        module, "adopt_log",
        [](const Addresses& replicas, bool force, const ConnectOptions& options) {
            const std::vector<Endpoint> endpoints = to_endpoints(replicas);
            without_gil([&] { adopt_log(endpoints, options, force); });
        },
        "Take the log away from its coordinator, so that a Log can write it.", "replicas"_a,
        nb::kw_only(), "force"_a = false);
}

} // namespace rflush::python
