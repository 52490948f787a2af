// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A flush by request holds back what a native one does.
#include "served.hpp"

#include <future>

namespace selftest {
namespace {

using namespace std::chrono_literals;

class TwoSlots : public testing::Test {
protected:
    static constexpr std::uint64_t live = 64;
    static constexpr std::uint64_t spare = 128;

    /// `switch_slots` makes the spare slot the live one; the next commit reuses the other.
    static void expect_order(Served& served, Connection& connection,
                             const std::function<void()>& switch_slots) {
        connection.commit(live, as_bytes("first"), {0, live});
        switch_slots();
        auto third = std::async([&] { connection.commit(live, as_bytes("third"), {0, live}); });
        EXPECT_EQ(third.wait_for(500ms), std::future_status::timeout);
        EXPECT_EQ(served.text(live, 5), "first");
        served.resume();
        third.get();
        EXPECT_EQ(served.text(live, 5), "third");
    }
};

TEST_F(TwoSlots, AWriteWaitsForAnEarlierCommit) {
    Served served(blank_dax());
    Connection connection = served.connect({.method = Method::request});
    expect_order(served, connection, [&] {
        served.pause();
        connection.post_commit(spare, as_bytes("second"), {0, spare});
    });
}

// On a disk the word is stored natively, and only its flush is a request.
TEST_F(TwoSlots, AWriteWaitsForTheFlushOfAnEarlierWord) {
    const ScratchFile file;
    Served served(Memory::map(file.path, 4096));
    Connection connection = served.connect();
    expect_order(served, connection, [&] {
        connection.durable_write(spare, as_bytes("second"));
        connection.atomic_write({0, spare});
        served.pause();
        connection.post_flush({0, 8});
    });
}

TEST(Pipelining, PlainDurableWritesByRequestDoNotWaitForEachOther) {
    Served served(blank_dax());
    Connection connection = served.connect({.timeout = 5s, .method = Method::request});
    served.pause();
    connection.post_durable_write(0, as_bytes("one"));
    const Ticket last = connection.post_durable_write(3, as_bytes("two"));
    wait_until([&] { return served.text(0, 6) == "onetwo"; }, "both writes");
    served.resume();
    connection.wait(last);
}

} // namespace
} // namespace selftest
