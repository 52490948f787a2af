// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

#include <rflush/etcd.hpp>

namespace rig {
namespace {

/// Its writer keeps the lease, however long appends wait.
class InSync : public Rig {
protected:
    InSync() { one.options.lease = 600s; }
};

TEST_F(InSync, ADarkReplicaLeavesAndIsCaughtUpWhenItReturns) {
    const auto writer = one.lead();
    one.set_path("b", Path::dark);
    append(*writer, "without b");
    EXPECT_EQ(in_sync(), (Names{"a", "c"}));
    cut_power("b");
    one.set_path("b", Path::clear);
    await_in_sync({"a", "b", "c"});
    EXPECT_EQ(records_on("b"), numbered({"without b"}));
}

TEST_F(InSync, AReplicaStaysForAsLongAsTheTimeOutSays) {
    one.options.replica_timeout = 600s;
    const auto writer = one.lead();
    one.set_path("b", Path::dark);
    EXPECT_FALSE(writer->wait(post(*writer, "waits"), 1500ms));
    one.set_path("b", Path::clear);
}

TEST_F(InSync, BelowTheMinimumAppendsWaitAndSayWhy) {
    const auto writer = one.lead();
    EXPECT_EQ(writer->why_waiting(), "");
    one.set_path("b", Path::dark);
    append(*writer, "on two");
    one.set_path("c", Path::dark);
    const AppendTicket ticket = post(*writer, "waits");
    const std::string reason = "c:7471 is not answering, and a record must be on at least 2";
    EXPECT_TRUE(eventually([&] { return one.was_told("appends wait: " + reason); }));
    EXPECT_FALSE(writer->wait(ticket, 500ms));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, reason, writer->why_waiting());
    one.set_path("b", Path::clear); // another one will do
    EXPECT_TRUE(writer->wait(ticket, 40s));
    EXPECT_EQ(in_sync(), (Names{"a", "b"}));
    EXPECT_EQ(records_on("b"), numbered({"on two", "waits"}));
}

TEST_F(InSync, WithoutEtcdAHealthyWriterGoesOnAndNoReplicaLeaves) {
    const auto writer = one.lead();
    etcd.stop();
    ASSERT_TRUE(eventually([&] { return one.was_told("etcd"); }));
    cut_power("a"); // a member may come back without etcd's word
    append(*writer, "healthy");
    one.set_path("b", Path::dark);
    const AppendTicket ticket = post(*writer, "waits");
    EXPECT_TRUE(eventually([&] { return one.was_told("has not yet recorded a set"); }));
    EXPECT_FALSE(writer->done(ticket));
    etcd.start();
    EXPECT_TRUE(writer->wait(ticket, 40s));
}

TEST_F(InSync, AReplicaOutsideTheSetIsGivenUpWhileEtcdHangs) {
    one.coordinator = etcd_coordinator("log", {.endpoints = {etcd.url()}, .timeout = 600s});
    const auto writer = one.lead();
    one.set_path("c", Path::dark);
    append(*writer, "without c");
    etcd.pause();
    one.set_path("c", Path::clear);
    std::this_thread::sleep_for(3s); // longer than a replica that has left once stays excluded
    one.set_path("c", Path::dark);
    append(*writer, "without c again");
    etcd.resume();
}

TEST_F(InSync, AReplicaThatMayHaveBeenAddedIsWaitedFor) {
    const auto writer = one.lead();
    one.set_path("b", Path::dark);
    append(*writer, "without b");
    one.stores = Stores::delayed;
    const int tried = one.stores_tried;
    one.set_path("b", Path::clear);
    ASSERT_TRUE(eventually([&] { return one.stores_tried > tried; }));
    one.set_path("b", Path::dark);
    const AppendTicket ticket = post(*writer, "waits");
    EXPECT_FALSE(writer->wait(ticket, 1500ms));
    EXPECT_TRUE(one.deliver_store());
    EXPECT_EQ(in_sync(), (Names{"a", "b", "c"}));
    one.stores = Stores::answered;
    EXPECT_TRUE(writer->wait(ticket, 40s));
    EXPECT_EQ(in_sync(), (Names{"a", "c"}));
}

TEST_F(InSync, AStoreThatArrivesAfterItsDoubtWasSettledChangesNothing) {
    const auto writer = one.lead();
    one.set_path("b", Path::dark);
    append(*writer, "without b");
    one.stores = Stores::delayed;
    const int tried = one.stores_tried;
    one.set_path("b", Path::clear);
    ASSERT_TRUE(eventually([&] { return one.stores_tried > tried; }));
    one.set_path("b", Path::dark);
    const AppendTicket ticket = post(*writer, "without b again");
    ASSERT_TRUE(eventually([&] { return !writer->why_waiting().empty(); }));
    one.stores = Stores::answered;
    EXPECT_TRUE(writer->wait(ticket, 40s));
    EXPECT_FALSE(one.deliver_store());
}

TEST_F(InSync, AReplicaThatMayHaveBeenRemovedIsWaitedFor) {
    const auto writer = one.lead();
    one.stores = Stores::unanswered;
    one.set_path("b", Path::dark);
    const AppendTicket ticket = post(*writer, "waits");
    await_in_sync({"a", "c"});
    EXPECT_FALSE(writer->wait(ticket, 500ms));
    one.set_path("b", Path::clear);
    EXPECT_TRUE(writer->wait(ticket, 40s));
    one.stores = Stores::answered;
    await_in_sync({"a", "b", "c"});
}

TEST_F(InSync, RecordsThatWereNeverAcknowledgedAreReplacedOnReturn) {
    one.options.min_replicas = 3;
    {
        const auto writer = one.lead();
        append(*writer, "kept");
        one.set_path("a", Path::dark);
        one.set_path("b", Path::dark);
        post(*writer, "only on c, and longer");
        ASSERT_TRUE(eventually([&] { return records_on("c").size() == 2; }));
    }
    two.set_path("c", Path::dark);
    const auto writer = two.lead();
    append(*writer, "new");
    two.set_path("c", Path::clear);
    await_in_sync({"a", "b", "c"});
    EXPECT_EQ(records_on("c"), numbered({"kept", "new"}));
}

TEST_F(InSync, AReplicaThatWasWrittenBehindTheLogsBackIsKeptAsItIs) {
    {
        const auto writer = one.lead();
        one.set_path("c", Path::dark);
        append(*writer, "the log's");
    }
    two.set_path("c", Path::dark);
    const auto writer = two.lead();
    with_world([](model::World& world) {
        detail::Writer other = world.open({"c"}, Purpose::adopt_partially);
        model::append(other, "somebody's");
    });
    two.set_path("c", Path::clear);
    EXPECT_TRUE(eventually([&] { return two.was_told("they have diverged"); }));
    EXPECT_EQ(records_on("c"), numbered({"somebody's"}));
}

TEST_F(InSync, AnErasedMemberIsFilledAgainBeforeItCounts) {
    one.options.min_replicas = 3;
    append(*one.lead(), "inherited");
    const auto writer = one.lead();
    replace("b");
    append(*writer, "next");
    EXPECT_EQ(records_on("b"), numbered({"inherited", "next"}));
}

// The new replica has to read the others, since the ring wraps and the backlog slides meanwhile.
TEST_F(InSync, AReplicaCatchesUpWhileAppendsAndTrimsGoOn) {
    constexpr std::size_t size = 6 << 20;
    for (const char* name : {"a", "b", "c"}) {
        replace(name, size);
    }
    const auto writer = one.lead();
    one.set_path("c", Path::dark);
    const auto step = [&](Sequence number) {
        ASSERT_EQ(append(*writer, std::string(150'000, static_cast<char>(number))), number);
        writer->trim(number > 34 ? number - 34 : 1);
    };
    Sequence number = 1;
    for (; number < 40; ++number) {
        step(number);
    }
    one.set_path("c", Path::clear);
    for (; number < 46; ++number) {
        step(number);
    }
    await_in_sync({"a", "b", "c"});
    step(number);
    EXPECT_TRUE(records_on("c") == records_on("a"));
    EXPECT_EQ(records_on("c").size(), 35U);
}

} // namespace
} // namespace rig
