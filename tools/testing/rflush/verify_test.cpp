// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>

namespace model {
namespace {

class Verify : public testing::Test {
protected:
    Verify() { append_to(world, {"a", "b"}, {"one"}); }

    std::vector<ReplicaReport> compare() {
        return world.open({"a", "b"}, detail::EngineOptions::Purpose::compare).engine().reports();
    }

    World world{{"a", "b"}};
};

TEST_F(Verify, AReplicaThatIsBehindDoesNotDiffer) {
    detail::Writer live = world.open({"b"});
    append(live, "two");
    const auto reports = compare();
    EXPECT_TRUE(!reports[0].is_source && reports[1].is_source);
    EXPECT_EQ(reports[0].last, 1U);
    EXPECT_EQ(reports[1].last, 2U);
    EXPECT_EQ(reports[0].replaced_from, 0U);
    EXPECT_EQ(append(live, "three"), 3U);
}

TEST_F(Verify, ItNamesTheRecordsThatATakeoverWouldDiscardOrReplace) {
    detail::Writer first = world.open({"a", "b"});
    first.sync();
    world.regions["b"].cut_power(world.random);
    EXPECT_THROW(append(first, "to a"), ReplicaError);
    detail::Writer other = world.open({"b"}, 9);
    EXPECT_EQ(compare()[0].replaced_from, 2U);
    append(other, "to b");
    EXPECT_EQ(compare()[0].replaced_from, 2U);
    EXPECT_EQ(compare()[1].replaced_from, 0U);
}

TEST_F(Verify, ItRefusesWhatATakeoverWould) {
    append_to(world, {"a"}, {"to a"});
    append_to(world, {"b"}, {"to b"});
    EXPECT_EQ(code_of([&] { compare(); }), Errc::diverged);
    world.regions["b"].visible[detail::ring_offset] ^= std::byte{1};
    EXPECT_EQ(code_of([&] { compare(); }), Errc::damaged);
    world.regions["b"] = {Image(8192), Image(8192)};
    EXPECT_EQ(code_of([&] { compare(); }), Errc::foreign_region);
    append_to(world, {"b"}, {"one"});
    EXPECT_EQ(code_of([&] { compare(); }), Errc::foreign_region);
}

TEST_F(Verify, SpaceThatIsReusedMeanwhileIsNotDamage) {
    detail::Writer live = world.open({"a", "b"});
    append(live, std::string(3000, 'x'));
    for (int steps = 0; steps < 4; ++steps) {
        world.after_steps(steps, [&] {
            live.trim(live.last() + 1);
            append(live, std::string(3000, 'x'));
        });
        const auto reports = compare();
        EXPECT_EQ(reports[1].last, live.last());
    }
}

} // namespace
} // namespace model
