// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "raw_client.hpp"
#include "served.hpp"

namespace selftest {
namespace {

using namespace std::chrono_literals;

// Too short for the pauses in which a client waits for a rival to leave, but for the first.
constexpr auto brief = 2400ms;

void store_text(Connection& connection, std::string_view text) {
    connection.durable_write(0, as_bytes(text), Placement::global);
}

TEST(Holding, OthersMayOnlyRead) {
    const Served served(Memory::ram(4096));
    Connection holder = served.connect({.exclusive = true});
    store_text(holder, "mine");
    Connection other = served.connect();
    EXPECT_TRUE(other.read_only());
    EXPECT_TRUE(other.holder());
    EXPECT_FALSE(holder.holder());
    EXPECT_EQ(code_of([&] { store_text(other, "ours"); }), Errc::in_use);
    EXPECT_EQ(read_text(other, 0, 4), "mine");
    EXPECT_TRUE(says(message_of([&] { (void)served.connect({.exclusive = true}); }),
                     *other.holder() + " holds the region"));
}

TEST(Holding, TheRuleDoesNotDependOnTheClient) {
    const Served served(Memory::ram(4096));
    Connection holder = served.connect({.exclusive = true});
    store_text(holder, "12345678");
    for (const bool read_only : {false, true}) {
        RawClient writer(served.endpoint, {.read_only = read_only});
        EXPECT_NE(writer.write(writer.key()), IBV_WC_SUCCESS);
        EXPECT_EQ(RawClient(served.endpoint, {.read_only = read_only})
                      .ask({.type = detail::Type::store, .value = 1}),
                  detail::Status::read_only);
    }
    EXPECT_EQ(read_text(holder, 0, 8), "12345678");
}

TEST(Holding, AWriterStandsInTheWayAndAReaderDoesNot) {
    const Served served(Memory::ram(4096));
    Connection reader = served.connect({.read_only = true});
    EXPECT_EQ(code_of([&] { store_text(reader, "no"); }), Errc::read_only);
    EXPECT_EQ(code_of([&] { reader.flush_region(Placement::global); }), Errc::read_only);
    std::optional<Connection> writer = served.connect();
    EXPECT_EQ(code_of([&] { (void)served.connect({.exclusive = true}); }), Errc::in_use);
    store_text(*writer, "still");
    writer.reset();
    EXPECT_NE(served.connect({.exclusive = true}).hold(), 0U);
    EXPECT_EQ(read_text(reader, 0, 5), "still");
}

TEST(Holding, ForceFencesWritersOnEveryServerOfTheMemory) {
    Served first(Memory::ram(4096));
    Server second(first.memory, {first.endpoint.host, 0});
    const Endpoint other{first.endpoint.host, second.port()};
    const std::jthread serving([&](const std::stop_token& stop) { second.run(stop); });
    Connection writer = first.connect({.timeout = brief});
    first.pause(); // the fence must not depend on the other server's thread
    Connection holder(other, {.exclusive = true, .force = true});
    store_text(holder, "held");
    EXPECT_THROW(store_text(writer, "late"), Error);
    first.resume();
    EXPECT_EQ(first.text(0, 4), "held");

    Connection forcing = first.connect({.force = true});
    store_text(forcing, "took");
    EXPECT_THROW(store_text(holder, "late"), Error);
    EXPECT_EQ(first.text(0, 4), "took");
    (void)first.connect({.force = true}); // with no holder, this cuts nobody off
    store_text(forcing, "more");
}

TEST(Holding, AHolderIsToldThatItWasForcedOut) {
    const Served served(Memory::ram(4096));
    Connection holder = served.connect({.exclusive = true});
    const Connection forcing = served.connect({.force = true});
    std::string room(1, '\0');
    EXPECT_THROW(holder.receive(writable(room), 30s), Error);
    EXPECT_TRUE(says(message_of([&] { store_text(holder, "late"); }), "taken the region over"));
}

TEST(Holding, AHoldIsResumedUnlessAnotherWriterCameBetween) {
    const Served served(Memory::ram(4096));
    Connection stale = served.connect({.timeout = brief, .exclusive = true});
    const std::uint64_t hold = stale.hold();
    std::optional<Connection> resumed = served.connect({.resume = hold});
    EXPECT_THROW(store_text(stale, "late"), Error);
    (void)served.connect(); // which can only read
    resumed = served.connect({.resume = hold});
    EXPECT_EQ(resumed->hold(), hold);
    resumed.reset();
    wait_until([&] { return !served.connect().read_only(); }, "the hold to end");
    EXPECT_TRUE(says(message_of([&] { (void)served.connect({.resume = hold}); }),
                     "another writer has had the region"));
}

} // namespace
} // namespace selftest
