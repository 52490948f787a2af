// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "coordinated.hpp"
#include "records.hpp"
#include "waiting.hpp"

#include <rflush/available_log.hpp>
#include <rflush/follower.hpp>

namespace rflush::python {

template <>
inline constexpr bool is_thread_safe<AvailableLog> = true;

namespace {

using PythonWriter = Stoppable<AvailableLog>;
using PythonFollower = Stoppable<LogFollower>;

/// For an object whose wait(goal, time) is false if the goal is not reached in that time.
template <class Wrapper, class Goal>
bool wait_for(Wrapper& self, Goal goal, std::optional<double> timeout) {
    const Wait wait(timeout);
    while (!self.call([&](auto& open) { return open.wait(goal, wait.slice()); })) {
        run_signal_handlers();
        if (wait.is_over()) {
            return false;
        }
    }
    return true;
}

AppendTicket post_one(PythonWriter& self, const Buffer& record) {
    const View view(record);
    return self.call([&](AvailableLog& open) { return open.post_append(Bytes(view.bytes())); });
}

AppendTicket post_many(PythonWriter& self, const Buffers& records) {
    const Views views(records);
    return self.call([&](AvailableLog& open) { return open.post_append(views.bytes()); });
}

template <class Argument>
auto acknowledged(AppendTicket (*post)(PythonWriter&, const Argument&)) {
    return [post](PythonWriter& self, const Argument& argument) {
        const AppendTicket ticket = post(self, argument);
        wait_for(self, ticket, std::nullopt);
        return ticket.sequence;
    };
}

void campaign(PythonWriter* self, const PythonCoordinator& log, const Addresses& replicas,
              const ClusterOptions& given) {
    std::stop_source stop;
    ClusterOptions options = log.complete(given, stop);
    options.replicas = to_endpoints(replicas);
    AvailableLog writer = interruptibly([&] { return AvailableLog(log.coordinator, options); },
                                        [&] { stop.request_stop(); });
    new (self) PythonWriter("log", stop, std::move(writer));
}

void trim_log(PythonWriter& self, Sequence first) {
    interruptibly(
        [&] {
            const WithGil held;
            self.call([&](AvailableLog& open) { open.trim(first); });
        },
        [&] { self.close(); });
}

void bind_available_writer(nb::module_& module) {
    nb::class_<AppendTicket>(module, "AppendTicket",
                             "Stands for a posted append and all that were posted before it.")
        .def_ro("sequence", &AppendTicket::sequence, "The number of its last record.");

    nb::class_<PythonWriter> type(
        module, "AvailableLog", nb::is_weak_referenceable(),
        "The writer of a log that outlives its writers and some of its replicas.");
    def_coordinated<PythonWriter*, const PythonCoordinator&, const Addresses&>(
        type, "__init__", campaign,
        "Campaign, and return as the writer. So a standby waits until the writer is gone.\n\n"
        "`replicas` says where to make a log that the coordinator does not know yet.",
        "coordinator"_a, "replicas"_a = nb::tuple(), nb::kw_only());
    def_closing(type, "Let a standby take over. It does not wait for posted appends.");
    def_read(type, "Iterate over the acknowledged records from `start` on; by default, over all.");
    type.def("append", acknowledged(post_one), "record"_a,
             "Return the record's number once every replica of the in-sync set has persisted it.")
        .def("extend", acknowledged(post_many), "records"_a,
             "Append all the records or none, and return the last one's number.")
        .def("post_append", post_one, "record"_a, "Start append(), and return its ticket.")
        .def("post_extend", post_many, "records"_a, "Start extend(), and return its ticket.")
        .def("wait", wait_for<PythonWriter, AppendTicket>, "ticket"_a, "timeout"_a = nb::none(),
             "False if the ticket is not done in that many seconds. The append goes on.")
        .def(
            "done",
            [](PythonWriter& self, AppendTicket ticket) {
                return self.call([&](AvailableLog& open) { return open.done(ticket); });
            },
            "ticket"_a, "Whether its records are acknowledged.")
        .def("fileno", calling<PythonWriter>(&AvailableLog::fd),
             "A descriptor that is readable once there is news since progress().")
        .def("progress", calling<PythonWriter>(&AvailableLog::progress),
             "Return `last`. Raise once this writer is replaced and all is reported.")
        .def("trim", trim_log, "first"_a,
             "Discard the records before `first`. If this is interrupted, the log is closed.")
        .def_prop_ro("why_waiting", calling<PythonWriter>(&AvailableLog::why_waiting),
                     "What keeps appends from being acknowledged; empty if nothing does.")
        .def_prop_ro("epoch", calling<PythonWriter>(&AvailableLog::epoch), "This writer's epoch.")
        .def_prop_ro("first", calling<PythonWriter>(&AvailableLog::first),
                     "The oldest record's number; last + 1 in an empty log.")
        .def_prop_ro("last", calling<PythonWriter>(&AvailableLog::last),
                     "The newest acknowledged record's number.")
        .def_prop_ro("free_space", calling<PythonWriter>(&AvailableLog::free_space), "In bytes.")
        .def_prop_ro(
            "in_sync",
            [](PythonWriter& self) { return to_python(self.call(&AvailableLog::in_sync)); },
            "The replicas that have every acknowledged record.");
}

void bind_follower(nb::module_& module) {
    nb::class_<PythonFollower> type(
        module, "LogFollower", nb::is_weak_referenceable(),
        "Reads the records of an AvailableLog that no takeover can replace.");
    def_coordinated<PythonFollower*, const PythonCoordinator&>(
        type, "__init__",
        [](PythonFollower* self, const PythonCoordinator& log, const ClusterOptions& options) {
            const std::stop_source stop;
            new (self)
                PythonFollower("follower", stop, log.coordinator, log.complete(options, stop));
        },
        "The log need not exist yet.", "coordinator"_a, nb::kw_only());
    def_closing(type, "Disconnect.");
    def_read(type, "Iterate over the records from `start` to `last`; by default, over all.");
    type.def("wait", wait_for<PythonFollower, Sequence>, "sequence"_a, "timeout"_a = nb::none(),
             "Wait until `last` reaches that number. False if it has not in that many seconds.")
        .def_prop_ro("first", calling<PythonFollower>(&LogFollower::first),
                     "The oldest record's number, at this moment.")
        .def_prop_ro("last", calling<PythonFollower>(&LogFollower::last),
                     "The newest record that is known to be acknowledged.");
}

} // namespace

void bind_available_log(nb::module_& module) {
    bind_available_writer(module);
    bind_follower(module);
}

} // namespace rflush::python
