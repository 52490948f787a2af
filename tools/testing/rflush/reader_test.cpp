// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>

namespace model {
namespace {

/// The reader's replica "b" has records after the first that never reached "a".
class Reader : public testing::Test {
protected:
    void leave_unacknowledged(const std::vector<std::string>& texts) {
        detail::Writer writer = world.open({"a", "b"});
        append(writer, "one");
        world.regions["a"].cut_power(world.random);
        for (const std::string& text : texts) {
            stage(writer, text);
        }
        EXPECT_EQ(code_of([&] { writer.sync(); }), Errc::peer_lost);
    }

    std::error_code read(Sequence from) {
        return code_of([&] {
            reader.read(from, [&](const Record& record) {
                shown[record.sequence] = as_text(record.data);
                return true;
            });
        });
    }

    void show_an_unacknowledged_record() {
        leave_unacknowledged({"old"});
        EXPECT_FALSE(read(1));
        EXPECT_EQ(shown, (Records{{1, "one"}, {2, "old"}}));
    }

    World world{{"a", "b"}, 32768};
    LogReader reader{world.regions["b"].visible};
    Records shown;
};

TEST_F(Reader, ARecordThatWasReplacedIsAnErrorUntilItStartsOver) {
    show_an_unacknowledged_record();
    append_to(world, {"a"}, {"new", "three"});
    append_to(world, {"a", "b"}, {});
    EXPECT_EQ(read(3), Errc::diverged);
    EXPECT_EQ(read(3), Errc::diverged);
    EXPECT_FALSE(read(1));
    EXPECT_EQ(shown, (Records{{1, "one"}, {2, "new"}, {3, "three"}}));
    EXPECT_FALSE(read(4));
}

TEST_F(Reader, ARecordThatWasDiscardedIsAnErrorWhereverItReadsNext) {
    show_an_unacknowledged_record();
    world.open({"a"}).add({"b"});
    EXPECT_EQ(read(1), Errc::diverged);
}

TEST_F(Reader, ARecordThatWasReplacedAndThenTrimmedIsAnError) {
    show_an_unacknowledged_record();
    append_to(world, {"a"}, {"new", "three"});
    world.open({"a", "b"}).trim(3);
    EXPECT_EQ(read(3), Errc::diverged);
}

TEST_F(Reader, ARecordThatWasReplacedAndTrimmedElsewhereShowsByItsLength) {
    show_an_unacknowledged_record();
    append_to(world, {"a"}, {"a longer one", "three"});
    world.open({"a"}).trim(3);
    append_to(world, {"a", "b"}, {});
    EXPECT_EQ(read(3), Errc::diverged);
}

TEST_F(Reader, ATakeoverInTheMiddleOfAReadDoesNotMixTwoHistories) {
    leave_unacknowledged({std::string(3000, 'o'), std::string(6000, 'o')});
    Sequence last = 0;
    const auto visit = [&](const Record& record) {
        last = record.sequence;
        if (last == 2) {
            append_to(world, {"a"}, {std::string(3000, 'n'), std::string(6000, 'n')});
            append_to(world, {"a", "b"}, {});
        }
        return true;
    };
    EXPECT_EQ(code_of([&] { reader.read(1, visit); }), Errc::diverged);
    EXPECT_EQ(last, 2U);
}

TEST_F(Reader, AnotherLogInTheSameRegionIsAnError) {
    append_to(world, {"b"}, {"one"});
    EXPECT_FALSE(read(1));
    std::ranges::fill(world.regions["b"].visible, std::byte{});
    append_to(world, {"b"}, {"uno", "dos"});
    EXPECT_EQ(read(2), Errc::diverged);
}

TEST_F(Reader, TakeoversAndTrimsThatKeepItsRecordsAreNoError) {
    show_an_unacknowledged_record();
    append_to(world, {"a", "b"}, {"three"});
    EXPECT_FALSE(read(3));
    for (Sequence next = 4; next < 12; ++next) {
        world.open({"a", "b"}).trim(next);
        append_to(world, {"a", "b"}, {std::string(20000, 'x')});
        EXPECT_FALSE(read(next));
    }
    EXPECT_EQ(shown.size(), 11U);
}

} // namespace
} // namespace model
