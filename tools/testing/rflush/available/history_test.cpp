// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Seeded faults in quick succession, on a ring that keeps wrapping. The threads' timing is free.
// --gtest_random_seed gives other faults.
#include "rig.hpp"

namespace rig {
namespace {

/// It may fail, but only for a reason that does not last.
void expect_to_pass(const std::function<void()>& step) {
    const Error problem = thrown::error_of(step);
    EXPECT_TRUE(!problem.code() || detail::is_passing(problem) || detail::is_stop(problem))
        << problem.what();
}

class Histories : public Rig {
protected:
    /// Each number must always stand for one record, to whoever was told of it.
    void witness(Sequence number, std::string_view text) {
        const std::scoped_lock lock(seen_mutex_);
        EXPECT_EQ(seen_.emplace(number, text).first->second, text) << "record " << number;
    }

    void witness(Leader& writer) {
        for (const auto& [number, text] : records_of(writer)) {
            witness(number, text);
        }
    }

    Sequence newest() {
        const std::scoped_lock lock(seen_mutex_);
        return seen_.empty() ? 0 : seen_.rbegin()->first;
    }

    /// What a power cut would leave of each member must do as the source of a takeover.
    void check_members() {
        const Sequence promised = newest();
        for (const std::string& name : in_sync()) {
            const model::Image image =
                with_world([&](model::World& world) { return world.regions.at(name).durable; });
            const Records records = model::records_of(image);
            EXPECT_GE(LogReader(image).first() + records.size() - 1, promised) << name;
            for (auto one = records.begin(); one != records.upper_bound(promised); ++one) {
                witness(one->first, one->second);
            }
        }
    }

    /// One term, which it ends by itself after a while.
    void write(Machine& machine) {
        const Sequence promised = newest();
        const auto writer = machine.lead();
        EXPECT_GE(writer->progress(), promised);
        expect_to_pass([&] { witness(*writer); });
        for (int n = 0; n < 150; ++n) {
            const std::string text = fmt::format("{} {}{:{}}", writer->term().epoch, n, "", n * 20);
            const Sequence last = writer->append(std::vector(2, as_bytes(text)));
            EXPECT_EQ(last % 2, 0U) << "a batch was kept in part";
            witness(last - 1, text);
            witness(last, text);
            while (writer->free_space() < 8192) {
                expect_to_pass([&] { writer->trim(last - 5); });
                writer->progress();
            }
        }
    }

    void follow(Follower& follower, Sequence& next) {
        follower.wait(next, 1h);
        try {
            next = follower.read(next, [&](const Record& record) {
                witness(record.sequence, as_text(record.data));
                return true;
            });
        } catch (const detail::Trimmed& trimmed) {
            next = trimmed.head.sequence;
        }
    }

    std::mutex seen_mutex_;
    Records seen_;
};

TEST_F(Histories, NoRecordThatAnybodyWasToldOfIsLostOrChanged) {
    const Names replicas{"a", "b", "c"};
    for (const std::string& name : replicas) {
        replace(name, 320 << 10); // with room for signposts
    }
    one.lead();
    Machine reader(*this);
    const std::array machines{&one, &two, &reader};
    std::stop_source stop;
    for (Machine* machine : machines) {
        machine->options.stop = stop.get_token();
        machine->options.replica_timeout = 40ms;
        machine->options.connection.timeout = 200ms;
    }
    one.options.min_replicas = 1;

    const auto repeat = [&](std::function<void()> step) {
        return std::jthread([&, step = std::move(step)] {
            while (!stop.stop_requested()) {
                expect_to_pass(step);
            }
        });
    };
    Follower follower = reader.follow();
    Sequence next = 1;
    std::array threads{repeat([&] { write(one); }), repeat([&] { write(two); }),
                       repeat([&] { follow(follower, next); })};
    std::mt19937 random(GTEST_FLAG_GET(random_seed));
    for (int round = 0; round < 12; ++round) {
        for (int fault = 0; fault < 12; ++fault) {
            Machine& machine = *machines.at(random() % machines.size());
            const std::string& replica = replicas[random() % replicas.size()];
            if (const auto kind = random() % 8; kind < 4) {
                machine.set_path(replica, static_cast<Path>(kind));
            } else if (kind < 6) {
                cut_power(replica);
            } else if (kind == 6) {
                machine.stores = static_cast<Stores>(random() % 3);
            } else {
                coordinator()->release(coordinator()->holder({}), {}); // as if it had run out
            }
            std::this_thread::sleep_for(random() % 120 * 1ms);
            check_members();
        }
        for (Machine* machine : machines) {
            machine->stores = Stores::answered;
            std::ranges::for_each(replicas,
                                  [&](auto& name) { machine->set_path(name, Path::clear); });
        }
        const Sequence before = newest();
        EXPECT_TRUE(eventually([&] { return newest() > before + 20; })) << "round " << round;
    }
    stop.request_stop();
    std::ranges::for_each(threads, &std::jthread::join);

    one.options = {};
    const auto writer = one.lead();
    EXPECT_GE(writer->progress(), newest());
    witness(*writer);
    await_in_sync(replicas);
    EXPECT_TRUE(records_on("a") == records_on("b") && records_on("a") == records_on("c"));
}

} // namespace
} // namespace rig
