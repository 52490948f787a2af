// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Random histories of three replicas, with writers that overlap.
#include "ledger.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <list>
#include <utility>

namespace model {
namespace {

/// Follows one replica. It must fail if, and only if, what it was shown is no longer there.
class Follower {
public:
    explicit Follower(const Image& image) : image_(image), reader_(image) {}

    void read_on() {
        LogReader fresh(image_);
        Records now;
        fresh.read(fresh.first(), into(now));
        const Sequence last = shown_.empty() ? 0 : shown_.rbegin()->first;
        const std::error_code code =
            code_of([&] { reader_.read(std::max(last + 1, fresh.first()), into(shown_)); });
        if (!code) {
            for (const auto& [sequence, text] : now) {
                const bool agrees = !shown_.contains(sequence) || shown_.at(sequence) == text;
                RC_ASSERT(agrees);
            }
            return;
        }
        RC_ASSERT(code == Errc::diverged || code == Errc::out_of_range);
        const bool gone = !now.contains(last) || now.at(last) != shown_.at(last);
        RC_ASSERT(gone);
        reader_ = LogReader(image_);
        shown_.clear();
    }

private:
    static RecordVisitor into(Records& records) {
        return [&records](const Record& record) {
            records[record.sequence] = std::to_string(record.epoch).append(as_text(record.data));
            return true;
        };
    }

    const Image& image_;
    LogReader reader_;
    Records shown_;
};

/// At any step a machine can lose power, a flush can fail, or another writer can act. The writers
/// keep the epoch and the replica set as Documentation/storage/rflush-log.md asks, and know no
/// more.
class Cluster {
public:
    Cluster() {
        world_.open({"a"}, ++epoch_);
        world_.flush_fails = [this] {
            const bool fails = std::exchange(next_flush_fails_, false);
            faults_ += fails ? 1 : 0;
            return fails;
        };
        world_.before_step = [this] {
            if (fuse_-- == 0) {
                interfere();
            }
        };
    }

    void play(std::uint32_t seed) {
        world_.random.seed(seed);
        light_fuse();
        act(writers_.empty() || below(8) == 0);
        follower_.read_on();
    }

    void finish() {
        fuse_ = -1;
        next_flush_fails_ = false;
        take_over(apply());
        RC_ASSERT(writers_.back().epoch() == epoch_);
    }

private:
    /// What the coordinator gives to one attempt at a takeover.
    struct Permit {
        std::uint64_t epoch;
        std::vector<std::string> names;
    };

    /// Thrown where a writer finds that it may not change the replica set.
    struct Deposed {};

    std::size_t below(std::size_t limit) { return world_.random() % limit; }

    void light_fuse() { fuse_ = static_cast<int>(below(below(2) == 0 ? 16 : 120)); }

    void interfere() {
        const std::size_t choice = below(11);
        if (choice >= 7) {
            if (depth_ < 3) {
                light_fuse();
                act(choice >= 9);
                light_fuse();
            }
            return;
        }
        if (choice >= 5) {
            next_flush_fails_ = true;
            return;
        }
        ++faults_;
        for (std::size_t i = 0; i < all_.size(); ++i) {
            if (choice == i || choice == 4) {
                world_.regions.at(all_[i]).cut_power(world_.random);
            }
        }
        if (choice >= 3) {
            throw WriterDied{};
        }
    }

    void act(bool as_new_writer) {
        ++depth_;
        if (!as_new_writer && !writers_.empty()) {
            // Taken off the list, so that it does one thing at a time.
            const auto chosen = below(4) == 0 ? writers_.begin() : std::prev(writers_.end());
            detail::Writer writer = std::move(*chosen);
            writers_.erase(chosen);
            if (survives(writer.epoch(), [&] { work(writer); })) {
                keep(std::move(writer));
            }
        } else if (late_ && below(2) == 0) {
            take_over(*std::exchange(late_, std::nullopt));
        } else {
            if (below(3) == 0) {
                late_ = apply();
            }
            take_over(apply());
        }
        --depth_;
    }

    void keep(detail::Writer writer) {
        writers_.push_back(std::move(writer));
        writers_.sort(
            [](const auto& one, const auto& other) { return one.epoch() < other.epoch(); });
        if (writers_.size() > 3) {
            writers_.pop_front();
        }
    }

    static void expect_a_fault(const ReplicaError& problem) {
        if (problem.code() != Errc::peer_lost && problem.code() != Errc::remote_failure) {
            RC_FAIL(problem.what());
        }
    }

    bool survives(std::uint64_t epoch, const std::function<void()>& action) const {
        try {
            action();
            return true;
        } catch (const WriterDied&) {
            return false;
        } catch (const Deposed&) {
            return false;
        } catch (const ReplicaError& problem) {
            expect_a_fault(problem);
        } catch (const Error& problem) {
            if (problem.code() != Errc::stale_writer || epoch == epoch_) {
                RC_FAIL(problem.what());
            }
        }
        return false;
    }

    Permit apply() {
        const std::string needed = last_set_[below(last_set_.size())].host;
        std::vector<std::string> names;
        std::ranges::copy_if(all_, std::back_inserter(names),
                             [&](const auto& name) { return name == needed || below(2) == 0; });
        std::ranges::shuffle(names, world_.random);
        return {++epoch_, names};
    }

    void record_set(const detail::Writer& writer) {
        if (writer.epoch() != epoch_) {
            throw Deposed{};
        }
        last_set_ = writer.replicas();
    }

    void take_over(const Permit& permit) {
        const int faults = faults_;
        const bool won = survives(permit.epoch, [&] {
            detail::Writer writer = world_.open(permit.names, permit.epoch);
            record_set(writer);
            if (faults_ == faults) {
                inspect(writer);
            }
            keep(std::move(writer));
        });
        // Only a fault or a higher epoch stops a takeover.
        RC_ASSERT(won || faults_ != faults || permit.epoch != epoch_);
    }

    void inspect(detail::Writer& writer) {
        const int fuse = std::exchange(fuse_, -1);
        RC_ASSERT(ledger_.fault_in(writer) == "");
        // What a writer has shown its caller must stay, too.
        const Records records = records_of(writer);
        ledger_.acknowledge(records);
        ledger_.trimmed = writer.first();
        for (const Endpoint& replica : last_set_) {
            RC_ASSERT(records_of(world_.regions.at(replica.host).durable) == records);
        }
        fuse_ = fuse;
    }

    /// Runs an action as a caller would: a replica that fails is dropped or added again.
    void insist(detail::Writer& writer, const std::function<void()>& action) {
        try {
            action();
        } catch (const ReplicaError& problem) {
            expect_a_fault(problem);
            if (writer.replicas().size() > 1 && below(2) == 0) {
                writer.drop(problem.replica());
                record_set(writer);
            } else {
                writer.add(problem.replica());
            }
            insist(writer, action);
        }
    }

    void work(detail::Writer& writer) {
        const std::vector<Endpoint> replicas = writer.replicas();
        const Sequence count = writer.last() + 1 - writer.first();
        const std::size_t choice = below(8);
        // Nine records and a batch always fit.
        if (choice == 0 || count > 9) {
            const Sequence first = writer.first() + below(count + 1);
            ledger_.trimming = std::max(ledger_.trimming, first);
            insist(writer, [&] { writer.trim(first); });
            ledger_.trimmed = std::max(ledger_.trimmed, first);
        } else if (choice == 1) {
            writer.add({all_[below(all_.size())]});
            if (writer.epoch() == epoch_) {
                record_set(writer);
            }
        } else if (choice == 2 && replicas.size() > 1) {
            writer.drop(replicas[below(replicas.size())]);
            record_set(writer);
        } else {
            std::vector<std::string> texts(1 + below(3));
            // Few lengths, so that different writers' records often lie in the same places.
            std::ranges::generate(texts, [&] {
                return std::string(below(3) * 149, static_cast<char>(world_.random()));
            });
            ledger_.append(writer, texts, [&] { insist(writer, [&] { writer.sync(); }); });
        }
    }

    std::vector<std::string> all_{"a", "b", "c"};
    World world_{all_};
    Follower follower_{world_.regions.at("a").visible};
    std::list<detail::Writer> writers_; ///< those that are idle, oldest first
    std::optional<Permit> late_;
    std::vector<Endpoint> last_set_{{"a"}};
    std::uint64_t epoch_ = 0;
    Ledger ledger_;
    int fuse_ = -1; ///< steps until the next interference
    int depth_ = 0;
    int faults_ = 0;
    bool next_flush_fails_ = false;
};

TEST(Cluster, NoHistoryOfFailuresLosesAnAcknowledgedRecord) {
    EXPECT_TRUE(rc::check([] {
        Cluster cluster;
        for (const auto seed : *rc::gen::container<std::vector<std::uint32_t>>(
                 rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>())))) {
            cluster.play(seed);
        }
        cluster.finish();
    }));
}

} // namespace
} // namespace model
