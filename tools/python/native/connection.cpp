// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "connection.hpp"

#include "buffer.hpp"
#include "values.hpp"
#include "waiting.hpp"

namespace rflush::python {
namespace {

struct PythonTicket {
    Ticket ticket;
    std::uint64_t connection;

    [[nodiscard]] Ticket on(const PythonConnection& user) const {
        if (user.number != connection) {
            throw nb::value_error("the ticket is from another connection");
        }
        return ticket;
    }
};

/// The library uses a buffer beyond a call only if it is registered, and waits for that use to end
/// when it is unregistered. So this is the only view that posted operations need.
class PythonRegistration {
public:
    PythonRegistration(PythonConnection& connection, const Buffer& buffer)
        : owner_(nb::find(connection)), connection_(connection),
          view_(std::make_unique<View>(buffer, View::writable)),
          registration_(connection.call([this](Connection& open) {
              return std::make_unique<Registration>(open.register_buffer(view_->bytes()));
          })) {}

    ~PythonRegistration() { close(); }

    [[nodiscard]] bool closed() const noexcept { return !view_; }

    void close() {
        connection_.destroy(registration_);
        view_.reset();
    }

private:
    nb::object owner_;
    PythonConnection& connection_;
    std::unique_ptr<View> view_;
    std::unique_ptr<Registration> registration_;
};

/// A buffer that an operation fills.
struct Target : Buffer {
    using Buffer::Buffer;
};

// An argument in the form that an operation takes, for as long as the result lives.
View held(const Buffer& buffer) {
    return View(buffer);
}

View held(const Target& buffer) {
    return View(buffer, View::writable);
}

template <class Plain>
Plain held(const Plain& value) {
    return value;
}

/// Defines NAME, which waits, and post_NAME, from `post(connection, held(argument)...)`.
template <class... Args, class Post, class... Extra>
void def_operation(nb::class_<PythonConnection>& type, const std::string& name, const char* doc,
                   Post post, const Extra&... extra) {
    const auto start = [post](PythonConnection& self, bool wait, const auto&... arguments) {
        return self.call([&](Connection& open) {
            const Ticket ticket = post(open, arguments...);
            if (wait) {
                open.wait(ticket);
            }
            return PythonTicket{ticket, self.number};
        });
    };
    type.def(
        name.c_str(),
        [start](PythonConnection& self, const Args&... args) { start(self, true, held(args)...); },
        extra..., doc);
    type.def(("post_" + name).c_str(),
             [start](PythonConnection& self, const Args&... args) {
                 return start(self, false, held(args)...);
             },
             extra..., ("Start " + name + "(), and return its ticket.").c_str());
}

void def_operations(nb::class_<PythonConnection>& type) {
    using Number = std::uint64_t;
    const nb::arg_v persistent = "placement"_a = Placement::persistent;
    def_operation<Number, Buffer>(
        type, "write", "Write, with no promise that the data is visible or durable.",
        [](Connection& open, Number offset, const View& data) {
            return open.post_write(offset, data.bytes());
        },
        "offset"_a, "data"_a);
    def_operation<Number, Target>(
        type, "read_into", "Fill a writable buffer from the region.",
        [](Connection& open, Number offset, const View& buffer) {
            return open.post_read(offset, buffer.bytes());
        },
        "offset"_a, "buffer"_a);
    def_operation<Number, Number, Placement>(
        type, "flush", "Flush this connection's earlier writes within the range.",
        [](Connection& open, Number offset, Number length, Placement placement) {
            return open.post_flush({offset, length}, placement);
        },
        "offset"_a, "length"_a, persistent);
    def_operation<Placement>(
        type, "flush_region", "Flush all of this connection's earlier writes.",
        [](Connection& open, Placement placement) { return open.post_flush_region(placement); },
        persistent);
    def_operation<Number, Buffer, Placement>(
        type, "durable_write", "Write and flush, in one round trip.",
        [](Connection& open, Number offset, const View& data, Placement placement) {
            return open.post_durable_write(offset, data.bytes(), placement);
        },
        "offset"_a, "data"_a, persistent);
    def_operation<Number, Number>(
        type, "atomic_write",
        "Store 8 aligned bytes at once, little-endian, after all earlier flushes.",
        [](Connection& open, Number offset, Number value) {
            return open.post_atomic_write({offset, value});
        },
        "offset"_a, "value"_a);
    def_operation<Number, Buffer, Number, Number, Placement>(
        type, "commit",
        "Write and flush the data, then store and flush a word, in one round trip.\n\n"
        "Whoever finds the word, even after a power cut, finds the data.",
        [](Connection& open, Number offset, const View& data, Number word_offset, Number value,
           Placement placement) {
            return open.post_commit(offset, data.bytes(), {word_offset, value}, placement);
        },
        "offset"_a, "data"_a, "word_offset"_a, "value"_a, persistent);
    def_operation<Buffer>(
        type, "send", "Send a message. It is done once the server's on_message has returned.",
        [](Connection& open, const View& message) { return open.post_send(message.bytes()); },
        "message"_a);
}

nb::bytes read_bytes(PythonConnection& self, std::uint64_t offset, std::uint64_t length) {
    // A length that the library is going to refuse should not be a MemoryError.
    if (const std::uint64_t size = self.call(&Connection::size); length > size) {
        throw Error(Errc::out_of_range, "cannot read " + std::to_string(length) +
                                            " bytes: the region has " + std::to_string(size));
    }
    nb::bytes result = make_bytes(nullptr, length);
    const View unwritten(result);
    self.call([&](Connection& open) { open.read(offset, unwritten.bytes()); });
    return result;
}

// It sleeps outside its turn, so that other threads can use the connection meanwhile.
std::optional<std::size_t> receive_into(PythonConnection& self, MutableBytes buffer,
                                        std::optional<double> timeout) {
    const auto take = [&](Connection& open) { return open.receive(buffer, {}); };
    const Wait wait(timeout);
    std::optional<std::size_t> length = self.call(take);
    while (!length && !wait.is_over()) {
        wait.nap(self.call(&Connection::fd));
        length = self.call([&](Connection& open) {
            try {
                open.progress();
            } catch (const Error&) { // NOLINT(bugprone-empty-catch)
                // receive() throws it again, after the messages that came before it.
            }
            return take(open);
        });
    }
    return length;
}

std::optional<nb::bytes> receive_bytes(PythonConnection& self, std::optional<double> timeout) {
    const auto room = std::make_unique_for_overwrite<std::byte[]>(self.max_message);
    const auto length = receive_into(self, {room.get(), self.max_message}, timeout);
    return length ? std::optional(make_bytes(room.get(), *length)) : std::nullopt;
}

} // namespace

void bind_connection(nb::module_& module) {
    const nb::class_<PythonTicket> ticket(
        module, "Ticket", "Stands for a posted operation and all that were posted before it.");

    nb::class_<PythonRegistration> registration(
        module, "Registration", "Keeps a buffer registered, alive and of its size.");
    def_closing(registration, "Wait for the operations in flight, and let the buffer go.");

    nb::class_<PythonConnection> type(module, "Connection", nb::is_weak_referenceable(),
                                      "A client's connection to a server's region.");
    def_connecting<PythonConnection*, const Address&, bool, bool, bool, std::uint64_t>(
        type, "__init__",
        [](PythonConnection* self, const Address& server, bool read_only, bool exclusive,
           bool force, std::uint64_t resume, ConnectOptions options) {
            options.read_only = read_only;
            options.exclusive = exclusive;
            options.force = force;
            options.resume = resume;
            new (self) PythonConnection(to_endpoint(server), options);
        },
        "Connect. `timeout` bounds that and, later, each wait for a sign of progress.", "server"_a,
        nb::kw_only(), "read_only"_a = false, "exclusive"_a = false, "force"_a = false,
        "resume"_a = 0);
    def_closing(type, "Disconnect, and abandon what is in flight.");
    def_operations(type);
    type.def_prop_ro("size", calling<PythonConnection>(&Connection::size),
                     "The size of the server's region.")
        .def_prop_ro("read_only", calling<PythonConnection>(&Connection::read_only),
                     "Whether the server allows only reads and messages, at this address or since "
                     "another client holds the region.")
        .def_prop_ro(
            "holder", calling<PythonConnection>(&Connection::holder),
            "The address of the other client that held the region when this one connected.")
        .def_prop_ro("hold", calling<PythonConnection>(&Connection::hold),
                     "Names this connection's exclusive hold, for `resume`; 0 if it has none.")
        .def_prop_ro("may_tear_sectors", calling<PythonConnection>(&Connection::may_tear_sectors),
                     "Whether a power cut can leave a sector partly old and partly new.")
        .def(
            "method",
            [](PythonConnection& self, Placement placement) {
                return self.call([&](Connection& open) { return open.method(placement); });
            },
            "placement"_a = Placement::persistent,
            "How that placement is reached; None if it cannot be.")
        .def(
            "require",
            [](PythonConnection& self, Placement placement) {
                return self.call([&](Connection& open) { return open.require(placement); });
            },
            "placement"_a = Placement::persistent,
            "As method(), but raise the reason where that returns None.")
        .def(
            "register_buffer",
            [](PythonConnection& self, const Buffer& buffer) {
                return new PythonRegistration(self, buffer);
            },
            "buffer"_a,
            "Have the device use a writable buffer, or any slice of it, with no copy.\n\n"
            "Leave the bytes of a posted operation alone until its ticket is done.")
        .def("read", read_bytes, "offset"_a, "length"_a, "Return bytes of the region.")
        .def("receive", receive_bytes, "timeout"_a = nb::none(),
             "Return the server's next message, or None if none comes in that many seconds.")
        .def(
            "receive_into",
            [](PythonConnection& self, const Buffer& buffer, std::optional<double> timeout) {
                return receive_into(self, View(buffer, View::writable).bytes(), timeout);
            },
            "buffer"_a, "timeout"_a = nb::none(),
            "As receive(), but return the length. A message that does not fit is kept.")
        .def(
            "wait",
            [](PythonConnection& self, const PythonTicket& posted) {
                self.call([&](Connection& open) { open.wait(posted.on(self)); });
            },
            "ticket"_a, "Wait until the ticket is done.")
        .def(
            "done",
            [](PythonConnection& self, const PythonTicket& posted) {
                return self.call([&](Connection& open) { return open.done(posted.on(self)); });
            },
            "ticket"_a, "Whether the ticket was done when the connection last looked.")
        .def("progress", calling<PythonConnection>(&Connection::progress),
             "Take in what has happened, without waiting. Raise if the connection is lost.")
        .def("fileno", calling<PythonConnection>(&Connection::fd),
             "A descriptor that is readable once something has happened since progress().");
}

} // namespace rflush::python
