// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rig.hpp"

namespace rig {
namespace {

using Admin = Rig;

std::string states_in(const LogStatus& log) {
    std::string text;
    for (const ReplicaStatus& one : log.replicas) {
        text += fmt::format("{} {} {}; ", one.replica.host, to_string(one.state), one.last);
    }
    return text;
}

TEST_F(Admin, TheStatusHasTheExtentAndEachReplicasState) {
    EXPECT_EQ(code_of([&] { inspect(two.context(), *two.coordinator); }), Errc::no_log);
    one.options.replicas = endpoints({"a", "b", "c", "d", "e"});
    one.options.min_replicas = 1;
    {
        const auto writer = one.lead();
        append(*writer, "trimmed");
        EXPECT_NE(inspect(two.context(), *two.coordinator).writer, "");
        one.set_path("b", Path::dark);
        append(*writer, "8 bytes.");
        writer->trim(2);
    }
    replace("c");
    two.set_path("d", Path::dark);
    world.regions.at("e").visible[detail::commit_offset] ^= std::byte{1};
    const LogStatus log = inspect(two.context(), *two.coordinator);
    EXPECT_EQ(states_in(log),
              "a in sync 2; b behind 1; c blank 0; d unreachable 0; e unusable 0; ");
    EXPECT_EQ(std::tuple(log.epoch, log.writer, log.first, log.last, log.free_space),
              std::tuple(1U, "", 2U, 2U, region_size - 4096 - 32));
}

TEST_F(Admin, APlainLogHasAStatusToo) {
    model::append_to(world, {"a", "b"}, {"on both"});
    model::append_to(world, {"b"}, {"on b"});
    const LogStatus log = inspect(two.context());
    EXPECT_EQ(states_in(log), "a behind 1; b in sync 2; c blank 0; ");
    EXPECT_EQ(log.epoch, 2U);
}

TEST_F(Admin, ALogMovesToLargerRegionsWhileItIsInUse) {
    append(*one.lead(), "inherited");
    auto writer = one.lead();
    const std::string large(2 * region_size, 'x');
    EXPECT_EQ(code_of([&] { append(*writer, large); }), Errc::log_full);
    for (const char* name : {"d", "e", "f"}) {
        replace(name, 4 * region_size);
    }
    move_to(two.context(), *two.coordinator, endpoints({"d", "e", "f"}));
    Names texts{"inherited"};
    ASSERT_TRUE(eventually([&] {
        append(*writer, texts.emplace_back("meanwhile"));
        std::this_thread::sleep_for(30ms);
        return writer->free_space() > large.size();
    }));
    await_in_sync({"d", "e", "f"});
    append(*writer, texts.emplace_back(large));
    writer.reset();
    EXPECT_TRUE(records_of(*two.lead()) == numbered(texts));
    EXPECT_TRUE(two.was_told("the log 'log' is on d:7471, e:7471, f:7471"));
}

TEST_F(Admin, ASmallReplicaIsLeftWholeAndALogCanMoveBackToIt) {
    one.options.replicas = endpoints({"a"});
    one.options.lease = 600s;
    const auto writer = one.lead();
    append(*writer, "small");
    replace("d", 4 * region_size);
    one.stores = Stores::unanswered;
    move_to(two.context(), *two.coordinator, endpoints({"d"}));
    await_in_sync({"d"}); // to an operator the move is over, so the room must be there
    const AppendTicket ticket = post(*writer, std::string(2 * region_size, 'x'));
    EXPECT_FALSE(writer->wait(ticket, 300ms));
    one.stores = Stores::answered;
    EXPECT_TRUE(writer->wait(ticket, 40s));
    EXPECT_EQ(records_on("a"), numbered({"small"}));
    writer->trim(3);
    move_to(two.context(), *two.coordinator, endpoints({"a"}));
    await_in_sync({"a"});
}

TEST_F(Admin, AMoveToFewerThanTheMinimumStopsNoTakeover) {
    one.options.min_replicas = 3;
    one.lead();
    move_to(two.context(), *two.coordinator, endpoints({"a", "b"}));
    append(*one.lead(), "still on three");
    EXPECT_EQ(records_on("c"), numbered({"still on three"}));
}

TEST_F(Admin, ATrimOfRecordsThatAreNotAcknowledgedIsRefused) {
    one.options.min_replicas = 3;
    const auto writer = one.lead();
    one.set_path("c", Path::dark);
    two.set_path("c", Path::dark);
    post(*writer, "may be replaced");
    ASSERT_TRUE(eventually([&] { return records_on("a").size() + records_on("b").size() == 2; }));
    EXPECT_EQ(code_of([&] { ask_to_trim(two.context(), *two.coordinator, 2); }),
              Errc::out_of_range);
}

TEST_F(Admin, AnOldReplicaStaysUntilANewOneHasTakenItsPlace) {
    one.options.replica_timeout = 600s;
    const auto writer = one.lead();
    one.set_path("e", Path::dark);
    move_to(two.context(), *two.coordinator, endpoints({"a", "d", "e"}));
    // Which of the two stays depends on the order in which they were connected.
    ASSERT_TRUE(eventually([&] {
        const Names set = in_sync();
        return set == Names{"a", "b", "d"} || set == Names{"a", "c", "d"};
    }));
    one.set_path("e", Path::clear);
    await_in_sync({"a", "d", "e"});
}

TEST_F(Admin, AMoveThatCannotWorkChangesNothing) {
    append(*one.lead(), std::string(10'000, 'x'));
    const std::uint64_t revision = coordinator()->load({}).revision;
    replace("d", 8192);
    model::append_to(world, {"e"}, {"another log"});
    const auto move = [&](const Names& names) {
        return code_of([&] { move_to(two.context(), *two.coordinator, endpoints(names)); });
    };
    EXPECT_EQ(move({"a", "d"}), Errc::log_full);
    EXPECT_EQ(move({"a", "e"}), Errc::foreign_region);
    EXPECT_EQ(move({"f", "f"}), std::errc::invalid_argument);
    EXPECT_EQ(coordinator()->load({}).revision, revision);
}

TEST_F(Admin, ARegionUnderASecondNameIsNoSecondReplica) {
    const auto writer = one.lead();
    std::vector<Endpoint> list = endpoints({"a", "b", "c"});
    list.push_back({"a", 1}); // the rig takes no notice of ports
    EXPECT_EQ(code_of([&] { move_to(two.context(), *two.coordinator, list); }),
              std::errc::invalid_argument);
    EXPECT_EQ(
        code_of([&] { move_to(two.context(), *two.coordinator, {{"a"}, {"d", 1}, {"d", 2}}); }),
        std::errc::invalid_argument);
    detail::change_facts(*two.coordinator, two.coordinator->load({}).log_id, {},
                         [&](LogFacts& facts) { facts.replicas = list; });
    EXPECT_TRUE(eventually([&] { return one.was_told("under another name"); }));
}

TEST_F(Admin, TheWriterTrimsWhenItIsAsked) {
    const auto writer = one.lead();
    for (const char* text : {"1", "2", "3"}) {
        append(*writer, text);
    }
    ASSERT_TRUE(two.follow().wait(3, 40s));
    EXPECT_EQ(code_of([&] { ask_to_trim(two.context(), *two.coordinator, 5); }),
              Errc::out_of_range);
    ask_to_trim(two.context(), *two.coordinator, 3);
    EXPECT_TRUE(eventually([&] { return records_on("c") == Records{{3, "3"}}; }));
}

} // namespace
} // namespace rig
