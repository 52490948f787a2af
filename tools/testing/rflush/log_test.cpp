// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <thread>

namespace model {
namespace {

Image sample() {
    std::ostringstream text;
    text << std::ifstream(SAMPLE, std::ios::binary).rdbuf();
    const Bytes bytes = as_bytes(text.view());
    return {bytes.begin(), bytes.end()};
}

// The last record wraps around the end of the ring.
Records sample_records() {
    return {{2, "two"}, {3, ""}, {4, std::string(200, '4')}};
}

/// Opening `image` beside a blank region must fail, and change neither.
std::error_code refusal_of(const Image& image) {
    World world({"blank"});
    world.regions["a"] = {image, image};
    const auto code = code_of([&] { world.open({"blank", "a"}); });
    EXPECT_EQ(world.regions["a"].visible, image);
    EXPECT_EQ(world.regions["blank"].visible, Image(8192));
    return code;
}

TEST(Opening, OneSlowConnectionIsNotTheOthersSilence) {
    constexpr std::chrono::milliseconds timeout(500);
    World world({"a", "b"});
    const auto open = [&](const Endpoint& replica, const ConnectOptions& options,
                          const std::stop_token& stop) {
        if (replica.host == "b") {
            std::this_thread::sleep_for(timeout);
        }
        return world.connector()(replica, options, stop);
    };
    detail::Writer writer(open, {.replicas = endpoints({"a", "b"})}, {.timeout = timeout});
    EXPECT_EQ(append(writer, "one"), 1U);
}

TEST(Format, TheStoredSampleIsReadAndContinued) {
    World world({});
    world.regions["a"] = {sample(), sample()};
    EXPECT_EQ(records_of(sample()), sample_records());
    detail::Writer writer = world.open({"a"});
    EXPECT_EQ(writer.epoch(), 8U);
    EXPECT_EQ(append(writer, "five"), 5U);
}

TEST(Format, NoFlippedBitYieldsAWrongRecord) {
    Image image = sample();
    int noticed = 0;
    for (std::size_t bit = 0; bit < image.size() * 8;
         bit += bit < detail::header_size * 8 ? 1 : 9) {
        image[bit / 8] ^= std::byte{1} << (bit % 8);
        noticed += code_of([&] { EXPECT_EQ(records_of(image), sample_records()) << "bit " << bit; })
                       ? 1
                       : 0;
        image[bit / 8] ^= std::byte{1} << (bit % 8);
    }
    EXPECT_GT(noticed, 700);
}

TEST(Format, ANewerVersionIsLeftAlone) {
    Image image = sample();
    image[detail::identity_offset] = std::byte{detail::log_version + 1};
    EXPECT_EQ(refusal_of(image), Errc::newer_version);
}

TEST(Format, AForeignRegionIsLeftAlone) {
    for (const std::size_t offset : {0, 1080, 8191}) {
        Image image(8192);
        image[offset] = std::byte{1};
        EXPECT_EQ(refusal_of(image), Errc::foreign_region);
    }
}

TEST(Format, ADamagedHeaderIsLeftAlone) {
    Image image = sample();
    image[detail::commit_offset] ^= std::byte{8};
    EXPECT_EQ(refusal_of(image), Errc::damaged);
}

TEST(Format, ARegionThatIsTooSmallIsLeftAlone) {
    EXPECT_EQ(refusal_of(Image(8191)), Errc::out_of_range);
}

TEST(Log, ADamagedRecordIsRepairedOrReportedAndNothingIsCutOff) {
    World world({"a", "b"});
    detail::Writer first = world.open({"a", "b"});
    append(first, "one");
    append(first, "two");
    const auto flip = [&](const char* name, std::size_t record) {
        world.regions[name].visible[detail::ring_offset + record * 32 + 24] ^= std::byte{1};
    };
    flip("a", 0);
    flip("b", 1);
    const std::vector<Image> before = world.images();
    EXPECT_EQ(code_of([&] { world.open({"a"}); }), Errc::damaged);
    EXPECT_TRUE(world.images() == before);
    detail::Writer second = world.open({"a", "b"});
    const Records whole{{1, "one"}, {2, "two"}};
    EXPECT_EQ(records_of(world.regions["a"].visible), whole);
    EXPECT_EQ(records_of(world.regions["b"].visible), whole);
    flip("a", 1);
    EXPECT_EQ(records_of(second), whole);
    EXPECT_EQ(records_of(world.regions["a"].visible), whole);
}

TEST(Log, AFullLogRefusesAndGoesOnAfterATrim) {
    World world({"a"});
    detail::Writer writer = world.open({"a"});
    const std::string half(2048 - sizeof(detail::RecordHeader), 'x');
    append(writer, half);
    EXPECT_EQ(code_of([&] { writer.stage(std::array{as_bytes(half), as_bytes("")}); }),
              Errc::log_full);
    EXPECT_EQ(append(writer, half), 2U);
    EXPECT_EQ(code_of([&] { append(writer, ""); }), Errc::log_full);
    writer.trim(2);
    append(writer, "three");
    EXPECT_EQ(records_of(writer), (Records{{2, half}, {3, "three"}}));
}

TEST(Log, AFullLogMovesToALargerRegionAsTheErrorAdvises) {
    World world({"a"});
    const std::string large(3000, 'x');
    append_to(world, {"a"}, {large});
    world.regions["a"].visible.resize(16384);
    world.regions["a"].durable.resize(16384);
    const std::string advice = message_of([&] { append_to(world, {"a"}, {large}); });
    EXPECT_NE(advice.find("does not grow with its region"), std::string::npos) << advice;
    EXPECT_NE(advice.find("larger, blank region as one more replica"), std::string::npos);
    world.regions["b"] = {Image(16384), Image(16384)};
    append_to(world, {"a", "b"}, {});
    append_to(world, {"b"}, {large});
    EXPECT_EQ(records_of(world.regions["b"].durable), (Records{{1, large}, {2, large}}));
}

TEST(Log, ABlankRegionThatWasTooSmallServesOnceItIsLarger) {
    World world({"a"}, 16384);
    const std::string large(6000, 'x');
    append_to(world, {"a"}, {large});
    world.regions["b"] = {Image(8192), Image(8192)};
    EXPECT_TRUE(message_of([&] { world.open({"a", "b"}); }).ends_with("offer a larger region"));
    world.regions["b"].visible.resize(16384);
    world.regions["b"].durable.resize(16384);
    append_to(world, {"a", "b"}, {});
    EXPECT_EQ(records_of(world.regions["b"].durable), (Records{{1, large}}));
}

TEST(Log, AStaleWriterChangesNothing) {
    World world({"a"});
    detail::Writer old = world.open({"a"}, 5);
    append(old, "kept");
    EXPECT_EQ(code_of([&] { world.open({"a"}, 5); }), Errc::stale_writer);
    detail::Writer current = world.open({"a"}, 6);
    EXPECT_EQ(code_of([&] { append(old, "late"); }), Errc::stale_writer);
    EXPECT_EQ(code_of([&] { old.add({"a"}); }), Errc::stale_writer);
    EXPECT_EQ(records_of(current), (Records{{1, "kept"}}));
}

TEST(Log, TwoLogsAreNotMixed) {
    World world({"a", "b"});
    detail::Writer a = world.open({"a"});
    detail::Writer b = world.open({"b"});
    EXPECT_EQ(code_of([&] { world.open({"a", "b"}); }), Errc::foreign_region);
    EXPECT_EQ(code_of([&] { a.add({"b"}); }), Errc::foreign_region);
    EXPECT_EQ(append(a, "a"), 1U);
    EXPECT_EQ(append(b, "b"), 1U);
}

TEST(Log, AReplicaOfAnotherLogCannotFenceTheWriter) {
    World world({"a"});
    detail::Writer writer = world.open({"a"});
    world.regions["b"] = {sample(), sample()};
    EXPECT_EQ(code_of([&] { writer.add({"b"}); }), Errc::foreign_region);
    EXPECT_EQ(append(writer, "one"), 1U);
}

TEST(Log, ReadingStartsAtAnyRecordAndNowhereElse) {
    World world({"a"}, 1 << 20);
    detail::Writer writer = world.open({"a"});
    for (Sequence i = 1; i <= 500; ++i) {
        append(writer, std::string(i * 3, 'x'));
    }
    writer.trim(100);
    LogReader reader(world.regions["a"].visible);
    const auto check = [](auto& log) {
        for (Sequence from = 100; from <= 501; ++from) {
            std::size_t size = 0;
            log.read(from, [&](const Record& record) {
                size = record.data.size();
                return false;
            });
            EXPECT_EQ(size, from <= 500 ? from * 3 : 0);
        }
        for (const Sequence from : {0, 99, 502}) {
            EXPECT_EQ(code_of([&] { log.read(from, [](const Record&) { return true; }); }),
                      Errc::out_of_range);
        }
    };
    check(writer);
    check(reader);
}

TEST(Log, TheLastReplicaCannotBeDropped) {
    World world({"a"});
    detail::Writer writer = world.open({"a"});
    EXPECT_EQ(code_of([&] { writer.drop({"a"}); }), std::errc::invalid_argument);
    EXPECT_EQ(code_of([&] { world.open({"a", "a"}); }), std::errc::invalid_argument);
    EXPECT_EQ(append(writer, "one"), 1U);
}

} // namespace
} // namespace model
