// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the users of a log that has a coordinator share.
#pragma once

#include "guarded.hpp"
#include "values.hpp"

#include <rflush/coordinator.hpp>

namespace rflush::python {

struct PythonCoordinator {
    std::shared_ptr<Coordinator> coordinator;
    pid_t process = getpid(); ///< a child of fork() would share its connections to etcd

    /// The options with a stop token, and with notices that go to Python's logging. Throws in
    /// a child of fork().
    [[nodiscard]] ClusterOptions complete(ClusterOptions options,
                                          const std::stop_source& stop) const;
};

/// A Guarded object whose waits end when it is closed.
template <class T>
class Stoppable : public Guarded<T> {
public:
    template <class... Args>
    Stoppable(const char* noun, std::stop_source stop, Args&&... args)
        : Guarded<T>(noun, std::forward<Args>(args)...), stop_(std::move(stop)) {}

    void close() {
        if (!this->closed()) {
            stop_.request_stop();
        }
        Guarded<T>::close();
    }

    template <class Step>
    auto call(Step step) {
        try {
            return Guarded<T>::call(step);
        } catch (const Error&) {
            if (stop_.stop_requested()) {
                throw Closed{this->noun()};
            }
            throw;
        }
    }

private:
    std::stop_source stop_;
};

/// As def_connecting(), for `body(Leading..., ClusterOptions)`.
template <class... Leading, class Scope, class Body, class... Extra>
void def_coordinated(Scope& scope, const char* name, Body body, const Extra&... extra) {
    const ClusterOptions usual;
    def_connecting<Leading..., std::size_t, double, std::uint32_t, std::uint64_t>(
        scope, name,
        [body](Leading... leading, std::size_t min_replicas, double replica_timeout,
               std::uint32_t lease, std::uint64_t scrub_rate, const ConnectOptions& connection) {
            return body(leading..., {.min_replicas = min_replicas,
                                     .replica_timeout = to_duration(replica_timeout),
                                     .lease = std::chrono::seconds(lease),
                                     .connection = connection,
                                     .scrub_rate = scrub_rate});
        },
        extra..., "min_replicas"_a = usual.min_replicas,
        "replica_timeout"_a = to_seconds(usual.replica_timeout), "lease"_a = usual.lease.count(),
        "scrub_rate"_a = usual.scrub_rate);
}

void bind_coordinator(nb::module_& module);
void bind_available_log(nb::module_& module);
void bind_log_admin(nb::module_& module);

} // namespace rflush::python
