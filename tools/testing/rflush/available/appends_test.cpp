// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

namespace rig {
namespace {

/// No replica leaves its set, however slow the machine.
class Appends : public Rig {
protected:
    Appends() {
        one.options.min_replicas = 3;
        one.options.lease = 600s;
    }
};

TEST_F(Appends, ThreadsShareCommitsAndEachKeepsItsOrder) {
    const auto writer = one.lead();
    const int before = one.commits;
    std::vector<std::future<Records>> threads(16);
    for (std::size_t i = 0; i < threads.size(); ++i) {
        threads[i] = std::async(std::launch::async, [&, i] {
            Records own;
            for (int n = 0; n < 50; ++n) {
                const std::string text = fmt::format("{} {}", i, n);
                const Sequence number = writer->append(std::array{as_bytes(text)});
                EXPECT_TRUE(own.empty() || own.rbegin()->first < number);
                own[number] = text;
            }
            return own;
        });
    }
    Records all;
    for (auto& thread : threads) {
        all.merge(thread.get());
    }
    EXPECT_EQ(all.size(), 800U);
    EXPECT_EQ(records_on("b"), all);
    EXPECT_LT(one.commits - before, 3 * 800 / 2);
}

TEST_F(Appends, CommitsOverlap) {
    const auto writer = one.lead();
    one.set_path("a", Path::mute);
    const int before = one.commits;
    for (int n = 1; n <= 2; ++n) {
        EXPECT_FALSE(writer->done(post(*writer, "in flight")));
        EXPECT_TRUE(eventually([&] { return one.commits - before == 3 * n; }));
    }
    one.set_path("a", Path::clear);
}

TEST_F(Appends, ALargeBatchWaitsForNoOtherReplicaAndIsCommittedWhole) {
    for (const char* name : {"a", "b", "c"}) {
        replace(name, 1 << 20);
    }
    const auto writer = one.lead();
    one.set_path("a", Path::dark);
    const int before = one.commits;
    const std::string text(10'000, 'x');
    const AppendTicket ticket = writer->post_append(std::vector(60, as_bytes(text)));
    EXPECT_TRUE(eventually([&] { return records_on("b").size() + records_on("c").size() == 120; }));
    EXPECT_EQ(one.commits - before, 2);
    one.set_path("a", Path::clear);
    EXPECT_TRUE(writer->wait(ticket, 40s));
}

TEST_F(Appends, TheDescriptorIsReadableFromNewsUntilProgress) {
    const auto writer = one.lead();
    const auto readable = [&](std::chrono::milliseconds time) {
        return detail::wait_readable(writer->fd(), detail::Deadline(time));
    };
    for (Sequence number = 1; number <= 3; ++number) {
        EXPECT_FALSE(readable(0ms));
        const AppendTicket ticket = post(*writer, "news");
        ASSERT_TRUE(readable(40s));
        EXPECT_TRUE(writer->done(ticket));
        EXPECT_EQ(writer->progress(), number);
    }
    append(*writer, "the last");
    with_world([](model::World& world) { world.open({"a", "b", "c"}, Purpose::adopt); });
    ASSERT_TRUE(
        eventually([&] { return code_of([&] { writer->trim(1); }) == Errc::stale_writer; }));
    EXPECT_EQ(writer->progress(), 4U);
    EXPECT_TRUE(readable(0ms));
    EXPECT_EQ(code_of([&] { writer->progress(); }), Errc::stale_writer);
}

TEST_F(Appends, ATicketThatWillNeverBeDoneSaysSo) {
    const auto writer = one.lead();
    one.set_path("a", Path::dark);
    const AppendTicket ticket = post(*writer, "in doubt");
    with_world([](model::World& world) { world.open({"b"}, Purpose::adopt_partially); });
    EXPECT_TRUE(eventually([&] {
        return code_of([&] { EXPECT_FALSE(writer->done(ticket)); }) == Errc::stale_writer;
    }));
}

TEST_F(Appends, AnotherWritersTicketIsRefused) {
    const AppendTicket ticket = post(*one.lead(), "may be lost");
    const auto writer = one.lead();
    append(*writer, "may have its number");
    EXPECT_EQ(code_of([&] { writer->wait(ticket, 0ms); }), std::errc::invalid_argument);
}

TEST_F(Appends, PostingIsRefusedWhileTooMuchWaits) {
    for (const char* name : {"a", "b", "c"}) {
        replace(name, 66 << 20);
    }
    const auto writer = one.lead();
    for (const char* name : {"a", "b", "c"}) {
        one.set_path(name, Path::dark);
    }
    for (int n = 0; n < 64; ++n) {
        post(*writer, std::string(1 << 20, 'x'));
    }
    EXPECT_EQ(code_of([&] { post(*writer, "more"); }), std::errc::resource_unavailable_try_again);
}

TEST_F(Appends, AFullLogRefusesTheWholeBatchUntilItIsTrimmed) {
    const auto writer = one.lead();
    const std::string text(20'000, 'x');
    const std::vector batch(2, as_bytes(text));
    for (Sequence last = 2; last < 12; last += 2) {
        EXPECT_EQ(writer->append(batch), last);
        EXPECT_EQ(writer->free_space(), region_size - 4096 - 2 * 20'024);
        EXPECT_EQ(code_of([&] { writer->append(batch); }), Errc::log_full);
        EXPECT_EQ(code_of([&] { writer->trim(last + 2); }), Errc::out_of_range);
        writer->trim(last);
        writer->trim(1);
        EXPECT_EQ(records_on("a"), (Records{{last, text}}));
        EXPECT_EQ(code_of([&] { writer->read(last - 1, {}); }), Errc::out_of_range);
        writer->trim(last + 1);
    }
}

TEST_F(Appends, ASlowNoticeHoldsUpNoAppend) {
    std::atomic<bool> blocks = false;
    std::promise<void> release;
    one.options.min_replicas = 2; // c's departure is the notice
    one.options.on_notice = [&, released = release.get_future().share()](const std::string&) {
        if (blocks) {
            released.wait();
        }
    };
    const auto writer = one.lead();
    blocks = true;
    one.set_path("c", Path::dark);
    auto appends = std::async(std::launch::async, [&] {
        for (int count = 0; count < 20; ++count) {
            append(*writer, "while the callback waits");
        }
    });
    EXPECT_EQ(appends.wait_for(40s), std::future_status::ready);
    release.set_value();
}

TEST_F(Appends, AWriterWhoseCallbackThrowsGivesUpItsLease) {
    std::atomic<bool> throws = false;
    one.options.on_notice = [&](const std::string&) {
        if (throws) {
            throw std::runtime_error("no more");
        }
    };
    const auto writer = one.lead();
    throws = true;
    cut_power("c");
    EXPECT_TRUE(eventually([&] { return coordinator()->holder({}).empty(); }));
}

} // namespace
} // namespace rig
