// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The operator's mistakes, and the way out of each.
#include "rig.hpp"

namespace rig {
namespace {

class Operator : public Rig {
protected:
    void restore(LogFacts backup) {
        backup.revision = coordinator()->load({}).revision;
        ASSERT_TRUE(coordinator()->store(backup, {}));
    }

    /// Twice, since a retry must give the same answer.
    void expect_refusal(Machine& machine, const std::string& words,
                        Purpose purpose = Purpose::write) {
        const std::vector<model::Image> before = world.images();
        const std::uint64_t revision = machine.coordinator->load({}).revision;
        for (int tries = 0; tries < 2; ++tries) {
            EXPECT_PRED_FORMAT2(testing::IsSubstring, words,
                                message_of([&] { machine.lead(purpose); }));
        }
        EXPECT_TRUE(world.images() == before);
        EXPECT_EQ(machine.coordinator->load({}).revision, revision);
    }

    void damage(const std::string& name, std::size_t position) {
        with_world([&](model::World& all) {
            model::Region& region = all.regions.at(name);
            region.durable[detail::ring_offset + position] =
                region.visible[detail::ring_offset + position] ^= std::byte{1};
        });
    }

    bool is_whole(const std::string& name) {
        return !code_of([&] { records_on(name); });
    }
};

TEST_F(Operator, ARestoredEtcdIsRefusedUntilTheLogIsAdopted) {
    append(*one.lead(), "1");
    one.set_path("c", Path::dark);
    append(*one.lead(), "2");
    const LogFacts backup = coordinator()->load({});
    two.set_path("a", Path::dark);
    append(*two.lead(), "3");
    restore(backup);
    one.set_path("c", Path::clear);
    one.set_path("b", Path::dark);
    expect_refusal(one, "restored from a backup");
    one.set_path("b", Path::clear);
    one.lead(Purpose::adopt);
    append(*one.lead(), "4");
    EXPECT_EQ(records_on("a"), numbered({"1", "2", "3", "4"}));
}

TEST_F(Operator, AWriterThatOutlivesARestoreRecordsItsSetAgain) {
    const auto writer = one.lead();
    const LogFacts backup = coordinator()->load({});
    one.set_path("c", Path::dark);
    append(*writer, "without c");
    restore(backup);
    await_in_sync({"a", "b"});
}

TEST_F(Operator, AWipedEtcdDoesNotForkALogThatHasMoved) {
    {
        const auto writer = one.lead();
        append(*writer, "old");
        move_to(two.context(), *two.coordinator, endpoints({"d", "e", "f"}));
        await_in_sync({"d", "e", "f"});
        append(*writer, "moved");
    }
    restore({});
    expect_refusal(one, "run 'adopt'");
    expect_refusal(one, "are not listed", Purpose::adopt);
    one.options.replicas = endpoints({"d", "e", "f"});
    EXPECT_EQ(records_of(*one.lead(Purpose::adopt)), numbered({"old", "moved"}));
}

TEST_F(Operator, TwoEtcdsAreToldApart) {
    const fixture::EtcdServer second;
    two.coordinator = etcd_coordinator("log", {.endpoints = {second.url()}, .timeout = 5s});
    append(*one.lead(), "first");
    expect_refusal(two, "another etcd");
    two.lead(Purpose::adopt);
    expect_refusal(one, "no longer this log's");
    EXPECT_EQ(append(*two.lead(), "second"), 2U);
}

TEST_F(Operator, AWriterWithoutEtcdIsRefusedUntilItAdoptsTheLog) {
    append(*one.lead(), "first");
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "an etcd coordinates it",
                        message_of([&] { world.open({"a", "b", "c"}); }));
    world.open({"a", "b", "c"}, Purpose::adopt).sync();
    model::append_to(world, {"a", "b", "c"}, {"second"});
    expect_refusal(one, "run 'adopt'");
}

TEST_F(Operator, AMoveFollowsAReplicaToItsNewAddress) {
    const auto writer = one.lead();
    append(*writer, "first");
    const std::vector<Endpoint> list{{"a"}, {"b"}, {"c", 7000}}; // the rig takes no notice of ports
    move_to(two.context(), *two.coordinator, list);
    EXPECT_TRUE(eventually(
        [&] { return std::ranges::is_permutation(coordinator()->load({}).in_sync, list); }));
    append(*writer, "second");
    EXPECT_EQ(records_on("c"), numbered({"first", "second"}));
}

TEST_F(Operator, SwappedAddressesDoNotMakeAStaleReplicaTheSource) {
    one.options.min_replicas = two.options.min_replicas = 1;
    {
        const auto writer = one.lead();
        one.set_path("b", Path::dark);
        one.set_path("c", Path::dark);
        append(*writer, "only on a");
    }
    std::swap(world.regions.at("a"), world.regions.at("c"));
    EXPECT_EQ(records_of(*two.lead()), numbered({"only on a"}));
}

TEST_F(Operator, AReaderReportsDamageAndTheWriterRepairsIt) {
    one.options.scrub_rate = 0;
    append(*one.lead(), "whole");
    damage("a", 24);
    Follower follower = two.follow();
    EXPECT_EQ(records_of(follower, 1), numbered({"whole"}));
    EXPECT_TRUE(two.was_told("record 1 is damaged on a"));
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "record 1 is damaged",
                        inspect(two.context(), *two.coordinator).replicas.at(0).problem);
    const auto writer = one.lead();
    EXPECT_TRUE(
        eventually([&] { return is_whole("a") && coordinator()->load({}).damaged.empty(); }));
}

TEST_F(Operator, TheScrubRepairsWhatNobodyReads) {
    one.lead()->append(std::vector(3, as_bytes("8 bytes.")));
    damage("a", 24);
    damage("b", 24);
    damage("c", 32 + 4);
    const auto writer = one.lead();
    EXPECT_TRUE(eventually([&] { return is_whole("a") && is_whole("b") && is_whole("c"); }));
    EXPECT_TRUE(eventually([&] { return one.was_told("record 2 is damaged on c"); }));
}

} // namespace
} // namespace rig
