// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

namespace model {
namespace {

/// What a recovered log may hold, and what it must.
struct Ledger {
    std::map<Sequence, std::string> acknowledged;
    std::set<std::pair<Sequence, std::string>> offered;
    Sequence trimmed = 1;  ///< a trim to here has returned
    Sequence trimming = 1; ///< and one to here has begun

    void append(detail::Writer& writer, const std::vector<std::string>& texts,
                const std::function<void()>& sync) {
        std::map<Sequence, std::string> batch;
        for (const std::string& text : texts) {
            offered.insert(*batch.emplace(stage(writer, text), text).first);
        }
        sync();
        acknowledged.merge(batch);
    }

    [[nodiscard]] std::string fault_in(detail::Writer& recovered) const {
        if (recovered.first() < trimmed || recovered.first() > trimming) {
            return "it starts at " + std::to_string(recovered.first());
        }
        const auto found = records_of(recovered);
        for (const auto& [sequence, text] : acknowledged) {
            if (sequence >= recovered.first() &&
                (!found.contains(sequence) || found.at(sequence) != text)) {
                return "it lost record " + std::to_string(sequence);
            }
        }
        for (const auto& record : found) {
            if (!offered.contains(record)) {
                return "nobody wrote its record " + std::to_string(record.first);
            }
        }
        return {};
    }
};

TEST(Crash, EveryStateOfTheCacheLinesRecovers) {
    World world({"a"});
    Ledger ledger;
    int states = 0;
    world.before_step = [&] {
        const Region& region = world.regions.at("a");
        const auto lines = region.dirty(64);
        ASSERT_LE(lines.size(), 12U);
        for (unsigned int reached = 0; reached < 1U << lines.size(); ++reached, ++states) {
            Region after{region.visible, region.durable};
            for (std::size_t i = 0; i < lines.size(); ++i) {
                after.flush({lines[i], ((reached >> i) & 1) * 64UL});
            }
            World rebooted({});
            rebooted.regions["a"] = {after.durable, after.durable};
            detail::Writer recovered = rebooted.open({"a"});
            ASSERT_EQ(ledger.fault_in(recovered), "") << "in state " << states;
        }
    };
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

/// Three replicas and a succession of writers, any of which loses power at any step.
class Cluster {
public:
    Cluster() {
        world_.open({"a"}, ++epoch_);
        world_.before_step = [this] {
            if (fuse_-- != 0) {
                return;
            }
            const std::size_t victim = below(5);
            for (std::size_t i = 0; i < all_.size(); ++i) {
                if (victim == i || victim == 4) {
                    world_.regions.at(all_[i]).cut_power(random_);
                }
            }
            if (victim >= 3) {
                throw WriterDied{};
            }
        };
    }

    void act(std::uint32_t seed) {
        random_.seed(seed);
        fuse_ = static_cast<int>(below(below(2) == 0 ? 12 : 60));
        try {
            if (!writer_ || below(10) == 0) {
                take_over();
            } else {
                work(*writer_);
            }
        } catch (const WriterDied&) {
            abandon();
        } catch (const ReplicaError& problem) {
            RC_ASSERT(problem.code() == Errc::peer_lost);
            abandon();
        }
    }

    void finish() {
        fuse_ = -1;
        take_over();
    }

private:
    std::size_t below(std::size_t limit) { return random_() % limit; }

    /// Some of what the writer sent still arrives.
    void abandon() {
        writer_.reset();
        for (auto& [name, region] : world_.regions) {
            for (std::size_t count = below(region.in_flight.size() + 1); count > 0; --count) {
                region.in_flight.front()();
                region.in_flight.pop_front();
            }
            region.in_flight.clear();
        }
    }

    void take_over() {
        abandon();
        const std::string needed = last_set_[below(last_set_.size())].host;
        std::vector<std::string> names;
        std::ranges::copy_if(all_, std::back_inserter(names),
                             [&](const auto& name) { return name == needed || below(2) == 0; });
        std::ranges::shuffle(names, random_);
        writer_ = world_.open(names, ++epoch_);
        last_set_ = writer_->replicas();
        RC_ASSERT(ledger_.fault_in(*writer_) == "");
        // What a writer has shown its caller must stay, too.
        ledger_.acknowledged = records_of(*writer_);
        ledger_.trimmed = writer_->first();
        check_replicas();
    }

    void check_replicas() {
        for (const Endpoint& replica : last_set_) {
            RC_ASSERT(records_of(world_.regions.at(replica.host).durable) == records_of(*writer_));
        }
    }

    /// Runs an action as a caller would: a replica that fails is dropped or added again.
    void insist(detail::Writer& writer, const std::function<void()>& action) {
        try {
            action();
        } catch (const ReplicaError& problem) {
            RC_ASSERT(problem.code() == Errc::peer_lost);
            if (last_set_.size() > 1 && below(2) == 0) {
                writer.drop(problem.replica());
            } else {
                writer.add(problem.replica());
            }
            last_set_ = writer.replicas();
            insist(writer, action);
        }
    }

    void work(detail::Writer& writer) {
        std::size_t used = 0;
        for (auto one = ledger_.acknowledged.lower_bound(writer.first());
             one != ledger_.acknowledged.end(); ++one) {
            used += detail::record_size(one->second.size());
        }
        const std::size_t choice = below(8);
        if (choice == 0 || used > 3000) {
            const Sequence first = writer.first() + below(writer.last() + 2 - writer.first());
            ledger_.trimming = std::max(ledger_.trimming, first);
            insist(writer, [&] { writer.trim(first); });
            ledger_.trimmed = first;
        } else if (choice == 1) {
            writer.add({all_[below(all_.size())]});
        } else if (choice == 2 && last_set_.size() > 1) {
            writer.drop(last_set_[below(last_set_.size())]);
        } else {
            std::vector<std::string> texts(1 + below(3));
            // Few lengths, so that different writers' records often lie in the same places.
            std::ranges::generate(
                texts, [&] { return std::string(below(3) * 149, static_cast<char>(random_())); });
            ledger_.append(writer, texts, [&] { insist(writer, [&] { writer.sync(); }); });
        }
        last_set_ = writer.replicas();
    }

    std::vector<std::string> all_{"a", "b", "c"};
    World world_{all_};
    std::optional<detail::Writer> writer_;
    std::vector<Endpoint> last_set_{{"a"}};
    Ledger ledger_;
    std::mt19937 random_;
    std::uint64_t epoch_ = 0;
    int fuse_ = -1;
};

TEST(Crash, NoHistoryOfFailuresLosesAnAcknowledgedRecord) {
    EXPECT_TRUE(rc::check([] {
        Cluster cluster;
        for (const auto seed : *rc::gen::container<std::vector<std::uint32_t>>(
                 rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>())))) {
            cluster.act(seed);
        }
        cluster.finish();
    }));
}

} // namespace
} // namespace model
