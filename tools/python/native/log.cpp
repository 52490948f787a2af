// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "log.hpp"

#include "connection.hpp"
#include "records.hpp"

namespace rflush::python {
namespace {

RFLUSH_ANNOTATION(Reports, "list[rflush._values.ReplicaReport]");

using PythonLog = Guarded<Log>;

/// A base of the reader, so that the bytes outlive it.
struct LocalRegion {
    std::unique_ptr<View> view;
};

struct PythonReader : LocalRegion, Guarded<LogReader> {
    PythonReader(const Endpoint& replica, const ConnectOptions& options)
        : Guarded("reader", replica, options) {}
    explicit PythonReader(const Buffer& region)
        : LocalRegion{std::make_unique<View>(region)}, Guarded("reader", Bytes(view->bytes())) {}

    void close() {
        Guarded::close();
        view.reset();
    }
};

template <class Member>
auto taking_record(Member member) {
    return [member](PythonLog& self, const Buffer& record) {
        const View view(record);
        return self.call([&](Log& open) { return (open.*member)(view.bytes()); });
    };
}

template <class Member>
auto taking_replica(Member member) {
    return [member](PythonLog& self, const Address& replica) {
        const Endpoint endpoint = to_endpoint(replica);
        self.call([&](Log& open) { (open.*member)(endpoint); });
    };
}

void bind_writer(nb::module_& module) {
    nb::class_<PythonLog> type(module, "Log", nb::is_weak_referenceable(),
                               "The writer of a durable, replicated log.");
    def_connecting<PythonLog*, const Addresses&, std::uint64_t, std::optional<Sequence>,
                   const Buffers&>(
        type, "__init__",
        [](PythonLog* self, const Addresses& replicas, std::uint64_t epoch,
           std::optional<Sequence> will_trim, const Buffers& will_append,
           const ConnectOptions& options) {
            const Views records(will_append);
            new (self) PythonLog("log", to_endpoints(replicas), LogOptions{epoch, options},
                                 LogIntent{will_trim, records.bytes()});
        },
        "Take the log over, or create it if all the regions are blank.\n\n"
        "`epoch` is higher than every earlier writer's; 0 means one above the highest that the\n"
        "replicas know. If the log would refuse `will_trim` or `will_append`, the takeover is\n"
        "refused and the last writer goes on. The other options are those of Connection.",
        "replicas"_a, nb::kw_only(), "epoch"_a = 0, "will_trim"_a = nb::none(),
        "will_append"_a = nb::tuple());
    def_closing(type, "Disconnect, and forget the records that are only staged.");
    def_read(type, "Iterate over the synced records from `start` on; by default, over all.");
    type.def("append", taking_record(nb::overload_cast<Bytes>(&Log::append)), "record"_a,
             "Return the record's number once every replica has persisted it.")
        .def(
            "extend",
            [](PythonLog& self, const Buffers& records) {
                const Views views(records);
                return self.call([&](Log& open) { return open.append(views.bytes()); });
            },
            "records"_a, "Append all the records or none, and return the last one's number.")
        .def("stage", taking_record(&Log::stage), "record"_a,
             "Copy a record into the next batch, and return the number that it will have.")
        .def("sync", calling<PythonLog>(&Log::sync),
             "Return the last number once every replica has persisted all that was staged.\n\n"
             "After a ReplicaError, drop or add that replica and sync again.")
        .def(
            "trim",
            [](PythonLog& self, Sequence first) {
                self.call([&](Log& open) { open.trim(first); });
            },
            "first"_a, "Discard the records before `first`, whose space is then reused.")
        .def("add", taking_replica(&Log::add), "replica"_a,
             "Bring a new, returning or failed replica up to date, and include it from then on.")
        .def("drop", taking_replica(&Log::drop), "replica"_a,
             "Go on without a replica. The last one cannot be dropped.")
        .def_prop_ro(
            "replicas", [](PythonLog& self) { return to_python(self.call(&Log::replicas)); },
            "The replicas that it writes to.")
        .def_prop_ro("epoch", calling<PythonLog>(&Log::epoch), "This writer's epoch.")
        .def_prop_ro("first", calling<PythonLog>(&Log::first),
                     "The oldest record's number; last + 1 in an empty log.")
        .def_prop_ro("last", calling<PythonLog>(&Log::last), "The newest synced record's number.");
}

void bind_reader(nb::module_& module) {
    nb::class_<PythonReader> type(module, "LogReader", nb::is_weak_referenceable(),
                                  "Reads one replica, and disturbs no writer.");
    type.def(nb::init<const Buffer&>(), "region"_a,
             "Read a region of this machine, such as a Memory or an mmap.");
    def_connecting<PythonReader*, const Address&>(
        type, "__init__",
        [](PythonReader* self, const Address& replica, const ConnectOptions& options) {
            new (self) PythonReader(to_endpoint(replica), options);
        },
        "Read from a server. The options are those of Connection.", "replica"_a, nb::kw_only());
    def_closing(type, "Disconnect, or let the region go.");
    def_read(type, "Iterate over the records from `start` on; by default, over all.\n\n"
                   "Some may not be acknowledged yet. If a takeover replaces one that was read,\n"
                   "DivergedError is raised.");
    type.def_prop_ro("first", calling<PythonReader>(&LogReader::first),
                     "The oldest record's number, at this moment.");
}

Reports compare(const Addresses& replicas, const ConnectOptions& options) {
    const std::vector<Endpoint> endpoints = to_endpoints(replicas);
    nb::list list;
    for (const auto& report : without_gil([&] { return compare_replicas(endpoints, options); })) {
        list.append(from_values("ReplicaReport")(to_python(report.replica), report.first,
                                                 report.last, report.is_source,
                                                 report.replaced_from));
    }
    return nb::borrow<Reports>(list);
}

} // namespace

void bind_log(nb::module_& module) {
    bind_writer(module);
    bind_reader(module);
    def_connecting<const Addresses&>(
        module, "compare_replicas", compare,
        "Check and compare the replicas as a takeover does, but disturb no writer.", "replicas"_a,
        nb::kw_only());
    module.def("holds_log", calling<PythonConnection>(holds_log), "connection"_a,
               "Whether the region starts as a log of any version does.");
    module.def("erase_log", calling<PythonConnection>(erase_log), "connection"_a,
               "Make a region blank, so that a log can be created in it. What it held is lost.");
}

} // namespace rflush::python
