// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One replica, and every way in which a power cut can leave it.
#include "ledger.hpp"

#include <gtest/gtest.h>

namespace model {
namespace {

class Crash : public testing::Test {
protected:
    /// Recovers from each set of dirty cache lines that could have reached the medium.
    void cut_in_every_way(const Region& region, const Ledger& ledger) {
        const auto lines = region.dirty(64);
        ASSERT_LE(lines.size(), 12U);
        for (unsigned int reached = 0; reached < 1U << lines.size() && !HasFailure(); ++reached) {
            Region after{region.visible, region.durable};
            for (std::size_t i = 0; i < lines.size(); ++i) {
                after.write_back({lines[i], ((reached >> i) & 1) * 64UL});
            }
            World rebooted({});
            rebooted.regions["a"] = {after.durable, after.durable};
            detail::Writer recovered = rebooted.open({"a"});
            ASSERT_EQ(ledger.fault_in(recovered), "") << "in state " << states;
            ++states;
        }
    }

    int states = 0;
};

TEST_F(Crash, EveryStateOfTheCacheLinesRecovers) {
    World world({"a"});
    Ledger ledger;
    world.before_step = [&] { cut_in_every_way(world.regions.at("a"), ledger); };
    // Creation, takeovers, trims, and several turns of the ring.
    for (std::size_t turn = 0; turn < 4; ++turn) {
        detail::Writer writer = world.open({"a"});
        for (std::size_t i = 0; i < 10; ++i) {
            const auto letter = static_cast<char>('A' + (turn * 10) + i);
            ledger.append(writer, {std::string(i * 41, letter), std::string(turn * 33, letter)},
                          [&] { writer.sync(); });
        }
        writer.trim(ledger.trimming = writer.last() - turn + 1);
        ledger.trimmed = ledger.trimming;
    }
    world.before_step();
    EXPECT_GT(states, 3000);
}

TEST_F(Crash, ATakeoverMakesDurableWhatTheLastWriterLeftUnflushed) {
    bool finished = false;
    for (int steps = 0; !finished; ++steps) {
        SCOPED_TRACE("the first writer died after " + std::to_string(steps) + " steps");
        World world({"a"});
        Ledger ledger;
        world.after_steps(steps, [] { throw WriterDied{}; });
        try {
            detail::Writer first = world.open({"a"}, 1);
            ledger.append(first, {"one", "two"}, [&] { first.sync(); });
            first.trim(ledger.trimming = 2);
            finished = true;
        } catch (const WriterDied&) {
            world.links.clear(); // nothing more of it arrives
        }
        world.before_step = [&] { cut_in_every_way(world.regions.at("a"), ledger); };
        detail::Writer second = world.open({"a"}, 2);
        ledger.append(second, {"three"}, [&] { second.sync(); });
        world.before_step();
    }
    EXPECT_GT(states, 1000);
}

} // namespace
} // namespace model
