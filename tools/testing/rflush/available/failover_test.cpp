// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

namespace rig {
namespace {

using Failover = Rig;

TEST_F(Failover, AStandbyWaitsUntilTheWriterHasGone) {
    auto writer = one.lead();
    auto standby = two.stand_by();
    ASSERT_TRUE(eventually([&] { return two.was_told("standing by"); }));
    EXPECT_EQ(standby.wait_for(3s), std::future_status::timeout); // longer than a lease
    append(*writer, "first");
    const std::uint64_t epoch = writer->epoch();
    writer.reset();
    const auto next = standby.get();
    EXPECT_GT(next->epoch(), epoch);
    append(*next, "second");
    EXPECT_EQ(records_of(*next), numbered({"first", "second"}));
}

TEST_F(Failover, AStandbySaysWhichReplicaItCannotReach) {
    auto writer = one.lead();
    two.set_path("b", Path::dark);
    auto standby = two.stand_by();
    EXPECT_TRUE(eventually([&] { return two.was_told("standing by, but b does not answer"); }));
    EXPECT_FALSE(two.was_told("but a"));
    writer.reset();
    EXPECT_EQ(append(*standby.get(), "without b"), 1);
}

TEST_F(Failover, AStopEndsACampaignAndAnAppend) {
    std::stop_source stop;
    one.options.stop = two.options.stop = stop.get_token();
    one.options.min_replicas = 3;
    one.options.lease = 60s;
    const auto writer = one.lead();
    one.set_path("a", Path::dark);
    auto standby = two.stand_by();
    auto appending = std::async([&] { writer->append(std::array{as_bytes("never")}); });
    ASSERT_TRUE(eventually([&] { return two.was_told("standing by") && one.was_told("wait"); }));
    stop.request_stop();
    EXPECT_EQ(code_of([&] { standby.get(); }), std::errc::operation_canceled);
    EXPECT_EQ(code_of([&] { appending.get(); }), std::errc::operation_canceled);
}

// The old writer can still write to the two that were not fenced, and they would be a majority.
TEST_F(Failover, OneFencedMemberStopsTheOldWriter) {
    const auto old = one.lead();
    append(*old, "both have this");
    one.reaches_etcd = false;
    two.options.min_replicas = 1;
    for (const char* name : {"b", "c"}) {
        two.set_path(name, Path::stopped);
    }
    const auto next = two.lead();
    EXPECT_EQ(code_of([&] { append(*old, "lost"); }), Errc::stale_writer);
    append(*next, "kept");
    two.set_path("b", Path::clear);
    await_in_sync({"a", "b"});
    EXPECT_EQ(records_on("b"), numbered({"both have this", "kept"}));
}

TEST_F(Failover, TheOldWriterCannotRemoveTheFencedMember) {
    const auto old = one.lead();
    append(*old, "both have this");
    one.reaches_etcd = false;
    one.set_path("a", Path::dark);
    two.options.min_replicas = 1;
    for (const char* name : {"b", "c"}) {
        two.set_path(name, Path::dark);
    }
    const auto next = two.lead();
    const AppendTicket ticket = post(*old, "lost");
    one.reaches_etcd = true;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "has taken it over",
                        message_of([&] { old->wait(ticket, 40s); }));
    EXPECT_EQ(in_sync(), Names{"a"});
}

TEST_F(Failover, ErasingTheFencedMemberDoesNotBringTheOldWriterBack) {
    const auto old = one.lead();
    append(*old, "both have this");
    one.reaches_etcd = false;
    one.set_path("a", Path::dark);
    two.options.min_replicas = 1;
    for (const char* name : {"b", "c"}) {
        two.set_path(name, Path::dark);
    }
    two.lead();
    replace("a");
    one.set_path("a", Path::clear);
    EXPECT_FALSE(old->wait(post(*old, "lost"), 2s));
}

TEST_F(Failover, AWriterThatIsCutOffFromItsReplicasGivesWay) {
    const auto old = one.lead();
    append(*old, "kept");
    auto standby = two.stand_by();
    one.set_path("a", Path::dark);
    one.set_path("b", Path::dark);
    const auto next = standby.get();
    EXPECT_EQ(records_of(*next), numbered({"kept"}));
}

TEST_F(Failover, AStandbyThatCannotDoBetterLeavesTheWriterAlone) {
    const auto writer = one.lead();
    std::stop_source stop;
    two.options.stop = stop.get_token();
    for (Machine* machine : {&one, &two}) {
        machine->set_path("a", Path::dark);
        machine->set_path("b", Path::dark);
    }
    auto standby = two.stand_by();
    const AppendTicket ticket = post(*writer, "late");
    EXPECT_TRUE(eventually([&] { return two.was_told("it needs 2 replicas, and has 1"); }));
    one.set_path("a", Path::clear);
    EXPECT_TRUE(writer->wait(ticket, 40s));
    stop.request_stop();
    EXPECT_EQ(code_of([&] { standby.get(); }), std::errc::operation_canceled);
}

TEST_F(Failover, ReplicasOutsideTheSetAreNeverTheSource) {
    one.options.min_replicas = 1;
    {
        const auto writer = one.lead();
        one.set_path("b", Path::dark);
        one.set_path("c", Path::dark);
        append(*writer, "only on a");
    }
    two.set_path("a", Path::dark);
    auto standby = two.stand_by();
    EXPECT_TRUE(eventually([&] { return two.was_told("one of the replicas in sync, a"); }));
    two.set_path("a", Path::clear);
    EXPECT_EQ(records_of(*standby.get()), numbered({"only on a"}));
}

TEST_F(Failover, ALogThatExistsIsNeverMadeAgain) {
    append(*one.lead(), "gone");
    for (const char* name : {"a", "b", "c"}) {
        replace(name);
    }
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "has since been erased",
                        message_of([&] { two.lead(); }));
    EXPECT_EQ(code_of([&] { records_on("a"); }), Errc::foreign_region);
}

TEST_F(Failover, AMemberThatWasPutBackFromAnOldCopyIsNoSource) {
    append(*one.lead(), "old");
    const model::Image old = world.regions.at("a").durable;
    append(*one.lead(), "new");
    world.regions.at("a").visible = world.regions.at("a").durable = old;
    two.options.min_replicas = 1;
    two.set_path("b", Path::dark);
    two.set_path("c", Path::dark);
    auto standby = two.stand_by();
    EXPECT_TRUE(eventually([&] { return two.was_told("one of the replicas in sync"); }));
    two.set_path("b", Path::clear);
    EXPECT_EQ(records_of(*standby.get()), numbered({"old", "new"}));
}

TEST_F(Failover, ATakeoverReadsOnlyTheEndOfALongLog) {
    for (const char* name : {"a", "b", "c"}) {
        replace(name, 3 << 20);
    }
    one.options.min_replicas = two.options.min_replicas = 3;
    two.options.scrub_rate = 0;
    Names texts(2000, std::string(1000, 'x'));
    {
        const auto writer = one.lead();
        writer->append(std::vector(texts.size(), as_bytes(texts[0])));
        ASSERT_TRUE(two.follow().wait(texts.size(), 40s));
        one.set_path("a", Path::dark);
        post(*writer, texts.emplace_back("not on a"));
        ASSERT_TRUE(eventually([&] { return records_on("b").size() == texts.size(); }));
    }
    const auto writer = two.lead();
    EXPECT_LT(two.bytes_read, 1U << 20);
    EXPECT_TRUE(records_on("a") == numbered(texts));
    two.bytes_read = 0;
    for (Sequence page = 1; page <= texts.size(); page += 20) {
        writer->read(page, [&](const Record& record) { return record.sequence < page + 19; });
    }
    EXPECT_LT(two.bytes_read, 4U << 20) << "each page is sought from the sparse index";
    writer->trim(700);
    EXPECT_EQ(records_of(*writer).size(), texts.size() - 699);
}

TEST_F(Failover, AMemberThatEndsBeforeTheCommitIndexIsFilledAgain) {
    for (const char* name : {"a", "b", "c"}) {
        replace(name, 1 << 20);
    }
    one.options.min_replicas = 3;
    const std::string text(1000, 'x');
    auto writer = one.lead();
    append(*writer, text);
    const auto early =
        with_world([](model::World& world) { return world.regions.at("a").durable; });
    writer->append(std::vector(499, as_bytes(text)));
    writer.reset();
    world.regions.at("a").visible = world.regions.at("a").durable = early;
    writer = two.lead();
    await_in_sync({"a", "b", "c"});
    EXPECT_EQ(records_on("a").size(), 500U);
}

TEST_F(Failover, ALogThatIsOlderThanItsEtcdOpensWhole) {
    model::append_to(world, {"a", "b", "c"}, {"on all"});
    auto plain = world.open({"c"}, 1000);
    model::append(plain, "only on c");
    one.set_path("c", Path::dark);
    auto standby = one.stand_by();
    EXPECT_TRUE(eventually([&] { return one.was_told("all of its replicas the first time"); }));
    one.set_path("c", Path::clear);
    const auto writer = standby.get();
    EXPECT_EQ(writer->epoch(), 1001U);
    EXPECT_EQ(records_on("a"), numbered({"on all", "only on c"}));
}

TEST_F(Failover, AMistypedNameTakesNoLogOver) {
    const auto writer = one.lead();
    append(*writer, "first");
    ASSERT_TRUE(two.follow().wait(1, 40s));
    two.coordinator = coordinator("lgo");
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "another name", message_of([&] { two.lead(); }));
    EXPECT_EQ(append(*writer, "second"), 2U);
}

TEST_F(Failover, WhatCannotWorkIsRefused) {
    two.options.min_replicas = 4;
    EXPECT_EQ(code_of([&] { two.lead(); }), std::errc::invalid_argument);
    two.options = {};
    EXPECT_EQ(code_of([&] { two.lead(); }), Errc::no_log);
    two.options.connection.timeout = 1ms;
    two.reaches_etcd = false;
    EXPECT_EQ(code_of([&] { two.lead(); }), Errc::no_coordinator);
    world.regions.at("b").visible[100] = std::byte{1};
    EXPECT_EQ(code_of([&] { one.lead(); }), Errc::foreign_region);
    EXPECT_EQ(coordinator()->load({}).revision, 0U);
}

} // namespace
} // namespace rig
