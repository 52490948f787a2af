// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "server.hpp"

#include "buffer.hpp"
#include "callback.hpp"
#include "guarded.hpp"
#include "memory.hpp"
#include "values.hpp"
#include "waiting.hpp"

#include <rflush/server.hpp>

#include <array>

namespace rflush::python {
namespace {

RFLUSH_CALLBACK(OnConnect, "int, rflush._values.Endpoint");
RFLUSH_CALLBACK(OnDisconnect, "int");
RFLUSH_CALLBACK(OnMessage, "int, bytes");
RFLUSH_CALLBACK(OnError, "Exception");
RFLUSH_ANNOTATION(Allowed, "str | collections.abc.Iterable[object]");

/// Takes one string or several. Each may also be an address or a network of `ipaddress`.
std::vector<std::string> to_list(const Allowed& allow) {
    std::vector<std::string> entries;
    const bool is_one = nb::isinstance<nb::str>(allow) || nb::hasattr(allow, "compressed");
    for (const nb::handle entry : is_one ? nb::object(nb::make_tuple(allow)) : nb::object(allow)) {
        entries.push_back(nb::cast<std::string>(nb::str(entry)));
    }
    return entries;
}

struct Serving {
    Serving(std::shared_ptr<Memory> offered, const Endpoint& endpoint, ServerOptions options,
            const Settings& settings)
        : memory(std::move(offered)), server(*memory, endpoint, std::move(options), settings) {}

    std::shared_ptr<Memory> memory;
    Server server;
};

class PythonServer : public Guarded<Serving> {
public:
    enum Event : std::uint8_t { connect, disconnect, message, error, events };
    using Callbacks = std::array<nb::object, events>;

    PythonServer(const PythonMemory& memory, const Endpoint& endpoint, ServerOptions options,
                 const Settings& settings, Callbacks callbacks)
        : Guarded("server", memory.share(), endpoint, routed(this, std::move(options), callbacks),
                  settings),
          callbacks_(std::move(callbacks)) {}

    int fd() {
        return call([](Serving& open) { return open.server.fd(); });
    }

    // It sleeps outside its turn, so that other threads can send meanwhile.
    void poll(std::optional<double> timeout) {
        const Wait wait(timeout);
        while (!wait.nap(fd()) && !wait.is_over()) {
        }
        serve_round();
    }

    void run() {
        const Wait wait(std::nullopt);
        const int work = fd();
        try {
            while (!stopping_.exchange(false) && !closed()) {
                if (wait.nap(work)) {
                    serve_round();
                }
            }
        } catch (const Closed&) { // NOLINT(bugprone-empty-catch): that is one way to end it
        }
    }

    void stop() noexcept { stopping_ = true; }

    // A callback often refers to its server, and Python's collector has to see that cycle.
    static int traverse(PyObject* self, visitproc visit, void* arg) noexcept {
        Py_VISIT(Py_TYPE(self));
        if (nb::inst_ready(self)) {
            for (const nb::object& callback : nb::inst_ptr<PythonServer>(self)->callbacks_) {
                Py_VISIT(callback.ptr());
            }
        }
        return 0;
    }

    static int clear(PyObject* self) noexcept {
        if (nb::inst_ready(self)) {
            const Callbacks dropped = std::move(nb::inst_ptr<PythonServer>(self)->callbacks_);
        }
        return 0;
    }

private:
    using Raised = std::optional<nb::python_error>;

    static ServerOptions routed(PythonServer* self, ServerOptions options, const Callbacks& given) {
        const auto number = [](ClientId client) { return static_cast<std::uint64_t>(client); };
        if (given[connect]) {
            options.on_connect = [=](ClientId client, const Endpoint& peer) {
                self->notify(connect,
                             [&] { return nb::make_tuple(number(client), to_python(peer)); });
            };
        }
        if (given[disconnect]) {
            options.on_disconnect = [=](ClientId client) {
                self->notify(disconnect, [&] { return nb::make_tuple(number(client)); });
            };
        }
        if (given[message]) {
            options.on_message = [=](ClientId client, Bytes data) {
                if (!self->notify(message, [&] {
                        return nb::make_tuple(number(client), make_bytes(data.data(), data.size()));
                    })) {
                    throw Error(Errc::remote_failure, "cut a client off: on_message raised");
                }
            };
        }
        if (given[error]) {
            options.on_error = [=](const Error& problem) {
                self->notify(error, [&] { return nb::make_tuple(exception_for(problem)); });
            };
        }
        return options;
    }

    /// False if the callback raised. The exception does not pass through the library, which would
    /// leave its round unfinished, but waits for the end of that round.
    template <class Arguments>
    bool notify(Event event, Arguments make_arguments) {
        return call_back([&] {
            const nb::object callback = callbacks_[event];
            try {
                call_python(callback, make_arguments());
                return true;
            } catch (nb::python_error& exception) {
                if (*raised_) {
                    exception.discard_as_unraisable(callback);
                } else {
                    raised_->emplace(std::move(exception));
                }
                return false;
            }
        });
    }

    void serve_round() {
        Raised raised;
        drive([&](Serving& open) {
            raised_ = &raised;
            open.server.poll();
        });
        if (raised) {
            throw std::move(*raised);
        }
    }

    Callbacks callbacks_;
    Raised* raised_ = nullptr; ///< the first exception of the round that is under way
    std::atomic<bool> stopping_ = false;
};

Settings settings_of(bool read_only, std::optional<std::uint64_t> max_message,
                     std::optional<bool> benchmark_target) {
    Settings settings{setting::read_only(read_only)};
    if (max_message) {
        settings.push_back(setting::max_message(*max_message));
    }
    if (benchmark_target) {
        settings.push_back(setting::benchmark_target(*benchmark_target));
    }
    return settings;
}

void def_server_init(nb::class_<PythonServer>& type) {
    const ServerOptions usual;
    type.def(
        "__init__",
        [](PythonServer* self, const PythonMemory& memory, const Address& address,
           bool require_persistent, bool read_after_write_is_durable, std::size_t max_clients,
           double keepalive, const Allowed& allow, const std::optional<Path>& key_file,
           std::uint64_t max_message_memory, bool read_only,
           std::optional<std::uint64_t> max_message, bool benchmark_target,
           const std::optional<OnConnect>& on_connect,
           const std::optional<OnDisconnect>& on_disconnect,
           const std::optional<OnMessage>& on_message, const std::optional<OnError>& on_error) {
            new (self) PythonServer(memory, to_endpoint(address),
                                    {.require_persistent = require_persistent,
                                     .read_after_write_is_durable = read_after_write_is_durable,
                                     .max_clients = max_clients,
                                     .keepalive = to_duration(keepalive),
                                     .allow = to_list(allow),
                                     .key = to_key(key_file),
                                     .max_message_memory = max_message_memory},
                                    settings_of(read_only, max_message, benchmark_target),
                                    {or_null(on_connect), or_null(on_disconnect),
                                     or_null(on_message), or_null(on_error)});
        },
        "memory"_a, "address"_a, nb::kw_only(), "require_persistent"_a = false,
        "read_after_write_is_durable"_a = false, "max_clients"_a = usual.max_clients,
        "keepalive"_a = to_seconds(usual.keepalive), "allow"_a = nb::tuple(),
        "key_file"_a = nb::none(), "max_message_memory"_a = usual.max_message_memory,
        "read_only"_a = false, "max_message"_a = nb::none(), "benchmark_target"_a = false,
        "on_connect"_a = nb::none(), "on_disconnect"_a = nb::none(), "on_message"_a = nb::none(),
        "on_error"_a = nb::none(),
        "Listen on that address alone. Port 0 picks a free port.\n\n"
        "The callbacks run in poll() and run(), which raise what they raise.");
}

} // namespace

void bind_server(nb::module_& module) {
    static const PyType_Slot slots[] = {
        {Py_tp_traverse, reinterpret_cast<void*>(PythonServer::traverse)},
        {Py_tp_clear, reinterpret_cast<void*>(PythonServer::clear)},
        {0, nullptr}};
    nb::class_<PythonServer> type(module, "Server", nb::type_slots(slots),
                                  nb::is_weak_referenceable(),
                                  "Offers one Memory to any number of clients.");
    def_server_init(type);
    def_closing(type, "Disconnect the clients and stop listening. That also ends run().");
    type.def(
            "listen",
            [](PythonServer& self, const Address& address, bool read_only,
               std::optional<std::uint64_t> max_message, std::optional<bool> benchmark_target) {
                const Endpoint endpoint = to_endpoint(address);
                std::uint16_t port = 0;
                self.drive([&](Serving& open) {
                    port = open.server.listen(
                        endpoint, settings_of(read_only, max_message, benchmark_target));
                });
                return port;
            },
            "address"_a, nb::kw_only(), "read_only"_a = false, "max_message"_a = nb::none(),
            "benchmark_target"_a = nb::none(),
            "Listen on one more address, and return its port. None means: as for the first.")
        .def_prop_ro("port",
                     calling<PythonServer>([](Serving& open) { return open.server.port(); }),
                     "The port of the first address.")
        .def(
            "offers",
            [](PythonServer& self, Placement placement, Method method) {
                return self.call(
                    [&](Serving& open) { return open.server.offers(placement, method); });
            },
            "placement"_a, "method"_a,
            "Whether a client that may write can get that placement by that method.")
        .def("fileno", &PythonServer::fd, "A descriptor that is readable when poll() has work.")
        .def("poll", &PythonServer::poll, "timeout"_a.none() = 0.0,
             "Wait up to that many seconds for work, or with None for ever; do what there is.")
        .def("run", &PythonServer::run, "Serve until stop(), close() or an exception.")
        .def("stop", &PythonServer::stop, "Make run() return; if none is under way, the next.")
        .def(
            "send",
            [](PythonServer& self, std::uint64_t client, const Buffer& message) {
                const View view(message);
                return self.call([&](Serving& open) {
                    return open.server.send(ClientId{client}, view.bytes());
                });
            },
            "client"_a, "message"_a,
            "Queue a message. False if the client is gone or is not reading its messages.");
}

} // namespace rflush::python
