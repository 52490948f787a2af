// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "served.hpp"

#include <rflush/common/fail.hpp>

#include <atomic>
#include <fstream>

namespace selftest {
namespace {

using namespace std::chrono_literals;

TEST(Server, ServesManyClientsUpToItsLimit) {
    std::atomic<int> present = 0;
    const Served served(Memory::ram(4096),
                        {.max_clients = 12,
                         .on_connect = [&](ClientId, const Endpoint&) { ++present; },
                         .on_disconnect = [&](ClientId) { --present; }});
    std::vector<Connection> clients;
    const std::string_view letters = "abcdefghijkl";
    while (clients.size() < letters.size()) {
        clients.push_back(served.connect({.method = Method::request}));
    }
    EXPECT_EQ(code_of([&] { (void)served.connect(); }), Errc::refused);
    for (std::size_t i = 0; i < clients.size(); ++i) {
        clients[i].durable_write(i, as_bytes(letters.substr(i, 1)), Placement::global);
    }
    EXPECT_EQ(served.text(0, 12), letters);
    EXPECT_EQ(present, 12);
    clients.clear();
    wait_until([&] { return present == 0; }, "the clients to be let go");
    served.connect().write(0, as_bytes("z"));
}

TEST(Server, ProbesLeaveLiveClientsAlone) {
    const Served served(Memory::ram(4096), {.keepalive = 20ms});
    Connection connection = served.connect();
    std::string room(8, '\0');
    EXPECT_EQ(connection.receive(writable(room), 300ms), std::nullopt);
    connection.send(as_bytes("alive"));
}

TEST(Server, APortHasOneListener) {
    Served served(Memory::ram(4096));
    EXPECT_EQ(code_of([&] { Server(served.memory, served.endpoint); }), std::errc::address_in_use);
}

TEST(Server, BindsOnlyItsAddress) {
    if (device_name() == peer_device_name()) {
        skip("there is only one device");
    }
    const Served served(Memory::ram(4096));
    EXPECT_EQ(
        code_of([&] { Connection({address_of_device(device_name()), served.endpoint.port}); }),
        Errc::refused);
}

TEST(Server, TurnsAwayMessagesAboveItsOwnersLimit) {
    Memory memory = Memory::ram(4096);
    Endpoint endpoint{address_of_device(peer_device_name()), 0};
    EXPECT_EQ(code_of([&] { Server(memory, endpoint, {}, {setting::max_message(2 << 20)}); }),
              std::errc::invalid_argument);
    Server server(memory, endpoint, {}, {setting::max_message(2000)});
    endpoint.port = server.port();
    const std::jthread serving([&](const std::stop_token& stop) { server.run(stop); });
    Connection(endpoint, {.max_message = 2000}).send(as_bytes(noise(2000)));
    const std::string refusal = message_of([&] { Connection(endpoint, {.max_message = 2001}); });
    EXPECT_NE(refusal.find("up to 2000 bytes"), std::string::npos) << refusal;
}

TEST(Server, SaysThatAClientGaveUp) {
    std::string said;
    Served served(Memory::ram(4096),
                  {.on_error = [&](const Error& error) { said = error.what(); }});
    served.pause();
    EXPECT_EQ(code_of([&] { (void)served.connect({.timeout = 1s}); }), Errc::timed_out);
    std::this_thread::sleep_for(300ms); // for the client's withdrawal to arrive
    served.server->poll(10s);
    EXPECT_NE(said.find("gave up"), std::string::npos) << said;
}

TEST(Server, TwoOnOneMemoryFenceEachOthersWriters) {
    Served first(blank_dax());
    Endpoint other{first.endpoint.host, 0};
    Server second(first.memory, other);
    other.port = second.port();
    const std::jthread serving([&](const std::stop_token& stop) { second.run(stop); });
    Log older({first.endpoint});
    older.append(as_bytes("one"));
    first.pause(); // the fence must not depend on the other server's thread
    Log newer({other});
    EXPECT_EQ(newer.append(as_bytes("two")), 2U);
    first.resume();
    EXPECT_EQ(code_of([&] { older.append(as_bytes("stale")); }), Errc::stale_writer);
    std::string records;
    LogReader(other).read(1, [&](const Record& record) {
        records += as_text(record.data);
        return true;
    });
    EXPECT_EQ(records, "onetwo");
}

TEST(Messages, AreEchoedInOrderAndNeverCut) {
    Served served(Memory::ram(4096), {.on_message = [&](ClientId client, Bytes message) {
                      EXPECT_TRUE(served.server->send(client, message));
                  }});
    Connection connection = served.connect({.max_message = 3000});
    std::string room(3000, '\0');
    for (std::size_t size = 0; size <= 3000; size += 50) {
        const std::string message = noise(size);
        connection.send(as_bytes(message));
        if (size == 50) {
            EXPECT_EQ(code_of([&] { connection.receive(writable(room).first(49), 30s); }),
                      Errc::out_of_range);
        }
        ASSERT_EQ(connection.receive(writable(room), 30s), size);
        EXPECT_TRUE(room.starts_with(message));
    }
    EXPECT_EQ(code_of([&] { connection.send(as_bytes(noise(3001))); }), Errc::out_of_range);
}

std::uint64_t pinned_bytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmPin:") {
    }
    std::uint64_t kib = 0;
    EXPECT_TRUE(status >> kib);
    return kib << 10;
}

TEST(Messages, LongOnesPinLittleWhereNobodyReadsThem) {
    constexpr std::uint32_t size = 256 << 10;
    constexpr std::uint64_t clients_own = (48 + 2) * size;
    const Served served(Memory::ram(4096), {.max_message_memory = 0});
    Connection first = served.connect({.max_message = size});
    const std::uint64_t before = pinned_bytes();
    Connection second = served.connect({.max_message = size});
    EXPECT_LT(pinned_bytes() - before, clients_own);
    for (int i = 0; i < 3; ++i) {
        first.post_send(as_bytes(noise(size)));
        second.post_send(as_bytes(noise(size)));
    }
    first.commit(8, as_bytes("data"), {0, 1}, Placement::global);
    second.send({});
    EXPECT_EQ(served.text(8, 4), "data");
}

TEST(Messages, TheirMemoryHasALimitThatSparesShortOnes) {
    constexpr std::uint32_t size = 64 << 10;
    Served served(Memory::ram(4096), {.max_message_memory = 20 * size,
                                      .on_message = [&](ClientId client, Bytes message) {
                                          EXPECT_TRUE(served.server->send(client, message));
                                      }});
    std::optional<Connection> first = served.connect({.max_message = size});
    const auto connect_long = [&] { (void)served.connect({.max_message = size}); };
    EXPECT_TRUE(says(message_of(connect_long), "max_message_memory"));
    served.connect().send(as_bytes(noise(1024)));
    std::string room(size, '\0');
    for (int i = 0; i < 8; ++i) {
        const std::string message = noise(size);
        first->send(as_bytes(message));
        ASSERT_EQ(first->receive(writable(room), 30s), size);
        EXPECT_TRUE(room == message);
    }
    first.reset();
    wait_until([&] { return !detail::problem_of(connect_long); }, "the memory to be returned");
}

TEST(Messages, UnreadOnesDoNotHoldUpAFlush) {
    std::atomic<int> sent = 0;
    Served served(Memory::ram(4096), {.on_message = [&](ClientId client, Bytes message) {
                      sent += served.server->send(client, message) ? 1 : 0;
                  }});
    Connection connection = served.connect({.method = Method::request});
    for (int i = 0; i < 100; ++i) {
        connection.post_send(as_bytes("x"));
    }
    connection.flush_region(Placement::global);
    EXPECT_EQ(sent, 16);
}

} // namespace
} // namespace selftest
