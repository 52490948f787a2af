// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Replicas that were written one without the other.
#include "model.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace model {
namespace {

class Divergence : public testing::Test {
protected:
    Divergence() { append_to(world, {"a", "b"}, {"one"}); }

    void expect_refusal() {
        const std::vector<Image> before = world.images();
        EXPECT_EQ(code_of([&] { world.open({"a", "b"}); }), Errc::diverged);
        EXPECT_EQ(code_of([&] { world.open({"b", "a"}); }), Errc::diverged);
        EXPECT_TRUE(world.images() == before);
    }

    World world{{"a", "b"}};
};

TEST_F(Divergence, RecordsOfOneEpochThatDifferAreRefusedWithTheWayOut) {
    append_to(world, {"a"}, {"to a"});
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
    const std::string message = message_of([&] { world.open({"a", "b"}); });
    EXPECT_NE(message.find("by record 2"), std::string::npos) << message;
    EXPECT_NE(message.find("erase --force"), std::string::npos);
    world.regions["b"] = {Image(8192), Image(8192)};
    append_to(world, {"a", "b"}, {"three"});
    EXPECT_EQ(records_of(world.regions["b"].durable),
              (Records{{1, "one"}, {2, "to a"}, {3, "three"}}));
}

TEST_F(Divergence, RecordsOfUnequalLengthsAreRefused) {
    append_to(world, {"a"}, {std::string(100, 'a')});
    append_to(world, {"b"}, {"b"});
    expect_refusal();
}

TEST_F(Divergence, ADifferenceBetweenEqualRecordsIsFound) {
    append_to(world, {"a"}, {"same", "to a", "same"});
    append_to(world, {"b"}, {"same", "to b", "same"});
    expect_refusal();
}

TEST_F(Divergence, LaterWritersDoNotHideIt) {
    append_to(world, {"a"}, {"to a"});
    append_to(world, {"a"}, {"to a again"});
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
}

TEST_F(Divergence, AnEpochThatIsSharedOnlyAfterTheDifferenceShowsIt) {
    append_to(world, {"a"}, {"to a"});
    append_to(world, {"a"}, {});
    append_to(world, {"b"}, {});
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
}

TEST_F(Divergence, HistoriesWithNoEpochInCommonAreRefused) {
    append_to(world, {"a"}, {"to a"});
    append_to(world, {"b"}, {});
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
}

TEST_F(Divergence, RecordsAcknowledgedAfterADropAreNotReplaced) {
    detail::Writer writer = world.open({"a", "b"});
    writer.sync();
    writer.drop({"b"});
    append(writer, "on a alone");
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
}

TEST_F(Divergence, AnOldCopyDoesNotOutvoteACommitIndex) {
    detail::Writer writer = world.open({"a", "b"});
    writer.sync();
    const Image old = world.regions["b"].durable;
    append(writer, "two");
    writer.close();
    world.regions["b"].replace(old);
    append_to(world, {"b"}, {"to b"});
    expect_refusal();
}

TEST_F(Divergence, ACopyOfAReplicaIsNoSecondReplica) {
    world.regions["b"].replace(world.regions["a"].durable);
    EXPECT_NE(message_of([&] { world.open({"a", "b"}); }).find("a copy of it"), std::string::npos);
}

TEST_F(Divergence, ATrimOfRecordsThatTheOtherNeverHadShowsIt) {
    append_to(world, {"a"}, {"two", "three"});
    world.open({"a"}).trim(4);
    world.open({"b"}, 9);
    expect_refusal();
}

TEST_F(Divergence, ATrimDoesNotDiscardTheOthersRecordsOfThoseNumbers) {
    append_to(world, {"a"}, {"short"});
    world.open({"a"}).trim(3);
    detail::Writer other = world.open({"b"}, 9);
    append(other, "a longer record");
    append(other, "three");
    expect_refusal();
}

TEST_F(Divergence, ATrimDoesNotDiscardTheOthersRecordsInTheSamePlaces) {
    append_to(world, {"a"}, {"two"});
    world.open({"a"}).trim(3);
    detail::Writer other = world.open({"b"}, 9);
    append(other, "TWO");
    append(other, "three");
    expect_refusal();
}

TEST_F(Divergence, AWriterDoesNotAddAReplicaThatAnotherOfItsEpochWrote) {
    detail::Writer on_a = world.open({"a"});
    detail::Writer on_b = world.open({"b"});
    append(on_b, "to b");
    EXPECT_EQ(code_of([&] { on_a.add({"b"}); }), Errc::diverged);
    stage(on_a, "to a");
    EXPECT_EQ(code_of([&] { on_a.add({"b"}); }), Errc::diverged);
    on_a.sync();
    EXPECT_EQ(code_of([&] { on_a.add({"b"}); }), Errc::diverged);
    EXPECT_EQ(append(on_a, "three"), 3U);
    EXPECT_EQ(append(on_b, "three"), 3U);
}

TEST_F(Divergence, AWriterThatStartedFromADroppedReplicaDoesNotWipeTheCurrentOne) {
    append_to(world, {"a"}, {"acknowledged"});
    detail::Writer writer = world.open({"b"}, 9);
    EXPECT_EQ(code_of([&] { writer.add({"a"}); }), Errc::diverged);
    EXPECT_EQ(records_of(world.regions["a"].visible), (Records{{1, "one"}, {2, "acknowledged"}}));
}

TEST_F(Divergence, AReplicaThatIsOnlyBehindIsCaughtUp) {
    append_to(world, {"a"}, {"two", "three"});
    append_to(world, {"b"}, {"two"});
    append_to(world, {"b", "a"}, {});
    EXPECT_EQ(records_of(world.regions["b"].durable),
              (Records{{1, "one"}, {2, "two"}, {3, "three"}}));
}

/// A writer on any of the replicas, whichever the last one had.
void use_carelessly(World& world, std::mt19937& random) {
    std::vector<std::string> names{"a", "b", "c"};
    std::ranges::shuffle(names, random);
    const std::string added = names.back();
    names.resize(random() % 3 == 0 ? 2 : 1);
    std::vector<Image> before = world.images();
    try {
        detail::Writer writer = world.open(names);
        for (std::size_t count = random() % 3; count > 0; --count) {
            append(writer, std::string(random() % 2 * 8 + 1, static_cast<char>(random() % 2)));
        }
        if (random() % 4 == 0 || writer.last() > writer.first() + 50) {
            writer.trim(writer.last() + (random() % 2));
        }
        if (random() % 4 == 0) {
            before = world.images();
            writer.add({added});
        }
        for (const Endpoint& replica : writer.replicas()) {
            RC_ASSERT(records_of(world.regions.at(replica.host).durable) == records_of(writer));
        }
    } catch (const Error& problem) {
        RC_ASSERT(problem.code() == Errc::diverged || problem.code() == Errc::stale_writer);
        RC_ASSERT(world.images() == before);
    }
}

TEST(AnyUse, ReplicasEndUpTheSameOrAreRefusedUntouched) {
    EXPECT_TRUE(rc::check([] {
        std::mt19937 random(
            *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>())));
        World world({"a", "b", "c"});
        world.open({"a", "b", "c"});
        for (int turn = 0; turn < 8; ++turn) {
            use_carelessly(world, random);
        }
    }));
}

} // namespace
} // namespace model
