// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "served.hpp"

#include <atomic>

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
