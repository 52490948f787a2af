// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Operations between two machines, on RXE_DEV of each:
//
//   rxe_interop ADDRESS                    respond, until killed
//   rxe_interop ADDRESS PEER OPERATION...  request; "all" stands for every operation
//
// Each operation has a connection of its own. Afterwards the responder sends its completion and its
// memory over TCP, and the requester judges them.
#include <fixtures/endpoint.hpp>

#include <arpa/inet.h>
#include <netdb.h>

#include <iostream>
#include <map>

namespace selftest {
namespace {

constexpr size_t region_size = 70001;
constexpr uint32_t immediate = 0x01020304;
constexpr uint64_t responder_seed = 2;
constexpr unsigned basic_rights =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned plain_rights = basic_rights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

/// What the responder must set up.
struct Needs {
    ibv_qp_type type = IBV_QPT_RC;
    unsigned flush_rights = 0;
    bool receive = false;
    bool window = false;
};

struct Offer {
    QpAddress qp;
    uint64_t address;
    uint32_t rkey;
};

class Stream {
public:
    explicit Stream(int descriptor) : socket_(descriptor, "open a TCP connection") {}

    [[nodiscard]] int get() const { return socket_.get(); }

    void put(const void* data, size_t size) const {
        complete(send(get(), data, size, MSG_NOSIGNAL), size);
    }
    void take(void* data, size_t size) const {
        complete(recv(get(), data, size, MSG_WAITALL), size);
    }
    template <class T>
    void put(const T& value) const {
        put(&value, sizeof(value));
    }
    template <class T>
    [[nodiscard]] T take() const {
        T value{};
        take(&value, sizeof(value));
        return value;
    }

private:
    static void complete(ssize_t moved, size_t size) {
        if (moved != static_cast<ssize_t>(size)) {
            throw std::runtime_error("the peer has hung up");
        }
    }

    Descriptor socket_;
};

verbs::Owner<addrinfo, freeaddrinfo> control_port(const std::string& address) {
    addrinfo* found = nullptr;
    if (const int failure = getaddrinfo(address.c_str(), "18700", nullptr, &found)) {
        throw std::runtime_error(address + ": " + gai_strerror(failure));
    }
    return verbs::Owner<addrinfo, freeaddrinfo>(found);
}

QpOptions options_for(const Needs& needs) {
    // The PSN wraps during the first message, and a burst exceeds the responder's depth.
    return {.type = needs.type,
            .access = basic_rights | needs.flush_rights,
            .psn = 0xfffff0,
            .initiator_depth = 2,
            .responder_depth = 2};
}

void respond(const Host& host, const Stream& control) {
    const auto needs = control.take<Needs>();
    const auto peer = control.take<QpAddress>();
    const unsigned rights = plain_rights | needs.flush_rights;
    const auto memory = (rights & IBV_ACCESS_FLUSH_PERSISTENT) != 0
                            ? Memory::on_dax(host, region_size, rights)
                            : Memory(host, region_size, rights);
    memory.fill(responder_seed);
    const Endpoint endpoint(host, options_for(needs));
    if (needs.type != IBV_QPT_UD) {
        endpoint.connect(peer);
    }
    Offer offer{endpoint.address(), memory.address, memory.rkey};
    MemoryWindow window;
    if (needs.window) {
        window = host.create_window(IBV_MW_TYPE_2);
        offer.rkey = ibv_inc_rkey(window->rkey);
        endpoint.post(Work::bind(window.get(), offer.rkey,
                                 {memory.mr(), memory.address, region_size, basic_rights}));
        std::ignore = endpoint.sent();
    }
    if (needs.receive) {
        endpoint.receive(memory);
    }
    control.put(offer);
    std::ignore = control.take<bool>();
    control.put(needs.receive ? endpoint.received() : ibv_wc{});
    control.put(memory.data, memory.length);
}

[[noreturn]] void serve(const Host& host) {
    const auto port = control_port(host.address());
    const Stream listener(socket(port->ai_family, SOCK_STREAM, 0));
    const int on = 1;
    check(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)), "reuse the port");
    check(bind(listener.get(), port->ai_addr, port->ai_addrlen), "bind");
    check(listen(listener.get(), 1), "listen");
    std::cout << "listening\n" << std::flush;
    for (;;) {
        const Stream control(accept(listener.get(), nullptr, nullptr));
        try {
            respond(host, control);
        } catch (const std::exception& error) {
            std::cerr << error.what() << '\n';
        }
    }
}

void require(const testing::AssertionResult& result) {
    if (!result) {
        throw std::runtime_error(result.message());
    }
}

void require(bool holds, const char* otherwise) {
    require(testing::AssertionResult(holds) << otherwise);
}

/// The requester's side of one operation.
struct Trial {
    Trial(const Host& own_host, const std::string& peer, const Needs& needs)
        : host(own_host), endpoint(host, options_for(needs)),
          local(host, region_size, plain_rights), before(host, region_size, plain_rights),
          after(host, region_size, plain_rights),
          control(socket(control_port(peer)->ai_family, SOCK_STREAM, 0)) {
        const auto port = control_port(peer);
        check(connect(control.get(), port->ai_addr, port->ai_addrlen), "reach the responder");
        control.put(needs);
        control.put(endpoint.address());
        offer = control.take<Offer>();
        remote = {.address = offer.address, .length = region_size, .rkey = offer.rkey};
        if (needs.type != IBV_QPT_UD) {
            endpoint.connect(offer.qp);
        }
        local.fill(1);
        before.fill(responder_seed);
    }

    /// Fetches the responder's completion and memory.
    void finish() {
        control.put(true);
        received = control.take<ibv_wc>();
        control.take(after.data, after.length);
        require(testing::AssertionResult(received.status == IBV_WC_SUCCESS) << received.status);
    }

    void run(const std::vector<Work>& batch) {
        require(endpoint.run_all(batch));
        finish();
    }

    void delivers(const std::vector<Work>& batch) {
        run(batch);
        require(same_bytes(local, after));
    }

    void delivers_with_immediate(const Work& work) {
        delivers({work.with_immediate(immediate)});
        require(ntohl(received.imm_data) == immediate, "the immediate differs");
        require(received.byte_len == region_size, "the length differs");
    }

    const Host& host;
    Endpoint endpoint;
    Memory local;
    Memory before;
    Memory after;
    Stream control;
    Offer offer{};
    Slice remote;
    ibv_wc received{};
};

struct Operation {
    Needs needs;
    void (*action)(Trial&);
};

void send_immediate(Trial& t) {
    t.delivers_with_immediate(Work::send(t.local));
}

void write_immediate(Trial& t) {
    t.delivers_with_immediate(Work::write(t.local, t.remote));
}

void send_invalidate(Trial& t) {
    t.delivers({Work::write(t.local, t.remote), Work::send({}).invalidating(t.remote.rkey)});
    require(t.received.invalidated_rkey == t.remote.rkey, "another key was invalidated");
}

void read(Trial& t) {
    t.run({Work::read(t.local, t.remote)});
    require(same_bytes(t.before, t.local));
}

void fetch_add(Trial& t) {
    t.run({Work::fetch_add(t.local, t.remote, immediate)});
    require(t.local.word() == t.before.word(), "the old value differs");
    require(t.after.word() == t.before.word() + immediate, "the sum differs");
}

void compare_swap(Trial& t) {
    t.run({Work::compare_swap(t.local, t.remote, t.before.word(), immediate)});
    require(t.local.word() == t.before.word(), "the old value differs");
    require(t.after.word() == immediate, "the new value differs");
}

void atomic_write(Trial& t) {
    t.run({Work::atomic_write(t.remote, immediate)});
    require(t.after.word() == immediate, "the value differs");
}

template <uint8_t placement>
void flush(Trial& t) {
    t.delivers({Work::write(t.local, t.remote), Work::flush(t.remote, placement),
                Work::flush(t.remote.first(0), placement, IBV_FLUSH_MR)});
}

void flush_burst(Trial& t) {
    t.run(std::vector(60, Work::flush(t.remote, IBV_FLUSH_PERSISTENT)));
}

void flush_ungranted(Trial& t) {
    require(t.endpoint.run(Work::flush(t.remote)) != IBV_WC_SUCCESS, "the FLUSH succeeded");
    t.finish();
}

void datagram(Trial& t) {
    const auto path = t.host.ah_to(t.offer.qp.gid);
    const auto payload = t.local.first(1021);
    t.run({Work::send(payload).to(path, t.offer.qp.number)});
    require(t.received.src_qp == t.endpoint.number(), "the source QP differs");
    require(same_bytes(payload, t.after.at(grh_size, t.received.byte_len - grh_size)));
}

std::map<std::string, Operation> operations() {
    constexpr Needs receive{.receive = true};
    constexpr Needs persistent{.flush_rights = IBV_ACCESS_FLUSH_PERSISTENT};
    constexpr Needs uc{.type = IBV_QPT_UC, .receive = true};
    return {
        {"send", {receive, [](Trial& t) { t.delivers({Work::send(t.local)}); }}},
        {"send-immediate", {receive, send_immediate}},
        {"send-invalidate", {{.receive = true, .window = true}, send_invalidate}},
        {"write", {{}, [](Trial& t) { t.delivers({Work::write(t.local, t.remote)}); }}},
        {"write-immediate", {receive, write_immediate}},
        {"read", {{}, read}},
        {"fetch-add", {{}, fetch_add}},
        {"compare-swap", {{}, compare_swap}},
        {"atomic-write", {{}, atomic_write}},
        {"flush-global", {{.flush_rights = IBV_ACCESS_FLUSH_GLOBAL}, flush<IBV_FLUSH_GLOBAL>}},
        {"flush-persistent", {persistent, flush<IBV_FLUSH_PERSISTENT>}},
        {"flush-burst", {persistent, flush_burst}},
        {"flush-ungranted", {{}, flush_ungranted}},
        {"uc-send", {uc, send_immediate}},
        {"uc-write", {uc, write_immediate}},
        {"ud-send", {{.type = IBV_QPT_UD, .receive = true}, datagram}},
    };
}

bool request(const Host& host, const std::string& peer, std::vector<std::string> names) {
    const auto known = operations();
    if (names == std::vector<std::string>{"all"}) {
        names.clear();
        for (const auto& entry : known) {
            names.push_back(entry.first);
        }
    }
    bool passed = true;
    for (const auto& name : names) {
        try {
            require(known.contains(name), "no such operation");
            Trial trial(host, peer, known.at(name).needs);
            known.at(name).action(trial);
            std::cout << name << ": ok\n";
        } catch (const std::exception& error) {
            std::cout << name << ": " << error.what() << '\n';
            passed = false;
        }
    }
    return passed;
}

} // namespace
} // namespace selftest

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.empty() || words.size() == 2) {
        std::cerr << "usage: rxe_interop ADDRESS [PEER OPERATION...]\n";
        return 2;
    }
    const selftest::Host host(selftest::device_name(), words[0]);
    if (words.size() == 1) {
        selftest::serve(host);
    }
    return selftest::request(host, words[1], {words.begin() + 2, words.end()}) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << "rxe_interop: " << error.what() << '\n';
    return 1;
}
