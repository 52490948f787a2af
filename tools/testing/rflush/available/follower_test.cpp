// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

namespace rig {
namespace {

using Following = Rig;

TEST_F(Following, ItWaitsForALogThatIsNotThereYet) {
    Follower follower = two.follow();
    EXPECT_EQ(code_of([&] { follower.last(); }), Errc::no_log);
    EXPECT_FALSE(follower.wait(1, 10ms));
    auto waiting = std::async([&] { return follower.wait(1, 40s); });
    const auto writer = one.lead();
    append(*writer, "first");
    EXPECT_TRUE(waiting.get());
    EXPECT_EQ(records_of(follower, 1), numbered({"first"}));
    EXPECT_EQ(records_of(follower, 7), Records{});
}

TEST_F(Following, ItSeesNoRecordThatATakeoverReplaces) {
    Machine reader(*this);
    Follower follower = reader.follow();
    one.options.min_replicas = 3;
    {
        const auto writer = one.lead();
        append(*writer, "kept");
        ASSERT_TRUE(follower.wait(1, 40s)); // on a, the first of the set
        one.set_path("b", Path::dark);
        one.set_path("c", Path::dark);
        post(*writer, "replaced");
        ASSERT_TRUE(eventually([&] { return records_on("a").size() == 2; }));
        EXPECT_FALSE(follower.wait(2, 200ms));
    }
    two.set_path("a", Path::dark);
    const auto writer = two.lead();
    append(*writer, "new");
    ASSERT_TRUE(follower.wait(2, 40s));
    EXPECT_EQ(records_of(follower, 1), numbered({"kept", "new"}));
}

TEST_F(Following, ItGoesOnWithoutItsReplicaAndWithoutEtcd) {
    one.options.min_replicas = 3;
    const auto writer = one.lead();
    Follower follower = two.follow();
    EXPECT_EQ(follower.last(), 0U);
    etcd.stop();
    two.set_path("a", Path::dark);
    append(*writer, "seen");
    ASSERT_TRUE(follower.wait(1, 40s));
    EXPECT_EQ(records_of(follower, 1), numbered({"seen"}));
}

TEST_F(Following, TheLastRecordsOfAWriterThatEndedOutliveAPowerCut) {
    append(*one.lead(), "last");
    for (const char* name : {"a", "b", "c"}) {
        world.regions.at(name).visible = world.regions.at(name).durable;
    }
    EXPECT_EQ(two.follow().last(), 1U);
}

TEST_F(Following, ARecordThatIsDamagedOnOneReplicaComesFromAnother) {
    append(*one.lead(), "whole");
    world.regions.at("a").visible[detail::ring_offset + 24] ^= std::byte{1};
    Follower follower = two.follow();
    EXPECT_EQ(records_of(follower, 1), numbered({"whole"}));
}

TEST_F(Following, ItSaysWhenATrimHasOvertakenIt) {
    one.options.min_replicas = 3;
    const auto writer = one.lead();
    Follower follower = two.follow();
    for (const char* text : {"1", "2", "3"}) {
        append(*writer, text);
    }
    writer->trim(3);
    ASSERT_TRUE(follower.wait(3, 40s));
    EXPECT_EQ(follower.first(), 3U);
    for (const Sequence from : {0, 1, 2}) {
        EXPECT_PRED_FORMAT2(testing::IsSubstring, "the log starts at record 3",
                            message_of([&] { records_of(follower, from); }));
    }
    EXPECT_EQ(records_of(follower, 3), (Records{{3, "3"}}));
}

TEST_F(Following, FindingARecordCostsInProportionToItsDistanceFromTheEnd) {
    one.options.replicas = endpoints({"a"});
    replace("a", 5 << 20);
    const std::string text(1000, 'x');
    for (int term = 0; term < 128; ++term) { // each inherits only the sparse index
        one.lead()->append(std::vector(32, as_bytes(text)));
    }
    for (const Sequence distance : {1, 100, 500}) {
        two.bytes_read = 0;
        Sequence found = 0;
        two.follow().read(4097 - distance, [&](const Record& record) {
            found = record.sequence;
            return false;
        });
        EXPECT_EQ(found, 4097 - distance);
        EXPECT_LT(two.bytes_read, (3 * distance + 400) * 1024);
    }
}

} // namespace
} // namespace rig
