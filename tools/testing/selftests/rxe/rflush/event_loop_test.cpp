// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A connection inside somebody else's event loop.
#include "served.hpp"

namespace selftest {
namespace {

using namespace std::chrono_literals;

class EventLoop : public testing::Test {
protected:
    /// A request that is answered just after progress() has found it unfinished.
    Ticket finish_behind_its_back() {
        served.pause();
        const Ticket ticket = connection.post_send(as_bytes("x"));
        connection.progress();
        EXPECT_FALSE(connection.done(ticket));
        served.resume();
        return ticket;
    }

    void expect_one_wake_up() {
        EXPECT_TRUE(is_readable(connection.fd()));
        wait_until(
            [&] {
                connection.progress();
                return !is_readable(connection.fd());
            },
            "the descriptor to fall quiet");
    }

    ClientId client{};
    Served served{Memory::ram(4096),
                  {.on_connect = [&](ClientId id, const Endpoint&) { client = id; }}};
    Connection connection = served.connect({.timeout = 5s});
};

TEST_F(EventLoop, WakesForWhatReceiveTookIn) {
    const Ticket ticket = finish_behind_its_back();
    wait_until([&] { return !connection.receive({}, 0ms) && connection.done(ticket); },
               "the reply");
    EXPECT_FALSE(connection.receive({}, 0ms));
    expect_one_wake_up();
}

TEST_F(EventLoop, WakesForWhatAnotherWaitTookIn) {
    EXPECT_GE(connection.fd(), 0);
    const Ticket ticket = finish_behind_its_back();
    connection.send(as_bytes("later"));
    EXPECT_TRUE(connection.done(ticket));
    EXPECT_FALSE(connection.receive({}, 0ms));
    expect_one_wake_up();
}

TEST_F(EventLoop, ReceiveDoesNotWaitToReturnCredits) {
    connection.send(as_bytes("hello"));
    served.pause();
    for (int i = 0; i < 16; ++i) {
        ASSERT_TRUE(served.server->send(client, {}));
        connection.post_send({}); // these fill the window
    }
    for (int i = 0; i < 16; ++i) {
        wait_until([&] { return connection.receive({}, 0ms).has_value(); }, "a message");
    }
    EXPECT_FALSE(served.server->send(client, {}));
    wait_until(
        [&] {
            served.server->poll();
            connection.progress();
            return served.server->send(client, {});
        },
        "the credits");
}

} // namespace
} // namespace selftest
