// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Takeovers that race with other writers, and takeovers that are refused.
#include "model.hpp"

#include <gtest/gtest.h>

#include <climits>
#include <utility>

namespace model {
namespace {

/// Epoch 5 runs `lower` steps of its takeover after epoch 6 has run `higher` of its own. Returns
/// whether each was interrupted.
std::pair<bool, bool> race(bool blank, int higher, int lower) {
    SCOPED_TRACE("after " + std::to_string(higher) + " and " + std::to_string(lower) + " steps");
    World world({"a", "b"});
    Records expected;
    if (!blank) {
        append_to(world, {"a", "b"}, {expected[1] = "old"});
    }
    std::pair interrupted{false, false};
    int step = 0;
    world.before_step = [&] {
        if (++step == higher + 1) {
            interrupted.first = true;
            try {
                detail::Writer five = world.open({"b", "a"}, 5);
                const Sequence sequence = append(five, "five");
                expected[sequence] = "five";
            } catch (const WriterDied&) {
                interrupted.second = true;
            } catch (const Error& problem) {
                EXPECT_EQ(problem.code(), Errc::stale_writer);
            }
            step = INT_MIN;
        } else if (step == higher + lower + 2) {
            throw WriterDied{};
        }
    };
    EXPECT_EQ(message_of([&] {
                  detail::Writer six = world.open({"a", "b"}, 6);
                  step = INT_MIN;
                  const Sequence sequence = append(six, "six");
                  expected[sequence] = "six";
                  const Records found = records_of(world.regions["a"].durable);
                  EXPECT_TRUE(std::ranges::includes(found, expected));
                  EXPECT_EQ(records_of(world.regions["b"].durable), found);
              }),
              "");
    return interrupted;
}

void race_at_every_step(bool blank) {
    int races = 0;
    for (int higher = 0; race(blank, higher, 1000).first && !testing::Test::HasFailure();
         ++higher) {
        for (int lower = 0; race(blank, higher, lower).second; ++lower) {
            ++races;
        }
    }
    EXPECT_GT(races, 200);
}

TEST(Takeover, TheHigherEpochWinsWheneverTheLowerOneClaims) {
    race_at_every_step(false);
}

TEST(Takeover, TheHigherEpochWinsWhileBothCreateTheLog) {
    race_at_every_step(true);
}

TEST(Takeover, OfTwoWritersWithOneEpochOnlyOneWins) {
    for (int steps = 0; steps < 20; ++steps) {
        World world({"a"});
        append_to(world, {"a"}, {"one"});
        std::error_code second;
        world.after_steps(steps, [&] { second = code_of([&] { world.open({"a"}, 5); }); });
        const std::error_code first = code_of([&] { world.open({"a"}, 5); });
        EXPECT_EQ(first ? first : second, Errc::stale_writer) << steps;
        EXPECT_FALSE(first && second) << steps;
    }
}

TEST(Takeover, AReplicaIsAddedAlthoughALowerEpochClaimsItMeanwhile) {
    for (int steps = 0; steps < 20; ++steps) {
        World world({"a", "b"});
        append_to(world, {"a", "b"}, {"one"});
        detail::Writer six = world.open({"a"}, 6);
        world.after_steps(steps, [&] {
            const std::error_code code = code_of([&] { world.open({"b"}, 5); });
            EXPECT_TRUE(!code || code == Errc::stale_writer) << code;
        });
        six.add({"b"});
        append(six, "two");
        EXPECT_EQ(records_of(world.regions["b"].durable), (Records{{1, "one"}, {2, "two"}}));
    }
}

TEST(Takeover, AWriterThatKeepsReusingItsRingIsNeitherDamageNorAnObstacle) {
    World world({"a"});
    detail::Writer old = world.open({"a"});
    append(old, std::string(3000, 'x'));
    bool acting = false;
    int turns = 0;
    world.before_step = [&] {
        if (!std::exchange(acting, true)) {
            const std::error_code code = code_of([&] {
                old.trim(old.last() + 1);
                append(old, std::string(3000, 'x'));
                ++turns;
            });
            EXPECT_TRUE(!code || code == Errc::stale_writer) << code;
            acting = false;
        }
    };
    const detail::Writer current = world.open({"a"});
    EXPECT_EQ(current.last(), old.last());
    EXPECT_GT(turns, 1);
}

/// A writer is at work on "a", which is large. "b" is blank, and small.
class Refusal : public testing::Test {
protected:
    Refusal() { world.regions["b"] = {Image(8192), Image(8192)}; }

    void expect_harmless(Errc cause, const std::function<void()>& action) {
        const std::vector<Image> before = world.images();
        EXPECT_EQ(code_of(action), cause);
        EXPECT_TRUE(world.images() == before);
        EXPECT_EQ(message_of([&] { append(live, "goes on"); }), "");
    }

    World world{{"a"}, 16384};
    detail::Writer live = world.open({"a"});
};

TEST_F(Refusal, AReplicaThatIsTooSmallLeavesTheWriterAlone) {
    append(live, std::string(5000, 'x'));
    expect_harmless(Errc::log_full, [&] { world.open({"a", "b"}); });
    expect_harmless(Errc::log_full, [&] { live.add({"b"}); });
}

TEST_F(Refusal, ADamagedRecordLeavesTheWriterAlone) {
    append(live, "one");
    live.add({"b"});
    live.drop({"b"});
    for (const char* name : {"a", "b"}) {
        world.regions[name].visible[detail::ring_offset + sizeof(detail::RecordHeader)] ^=
            std::byte{1};
    }
    expect_harmless(Errc::damaged, [&] { world.open({"a", "b"}); });
}

} // namespace
} // namespace model
