// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "served.hpp"

#include <filesystem>

namespace selftest {
namespace {

using namespace std::chrono_literals;

class ByMethod : public testing::TestWithParam<Method> {
protected:
    void SetUp() override {
        if (GetParam() == Method::native && !devices_have_flush()) {
            skip("the device has no FLUSH");
        }
    }

    Served served{blank_dax(), {.read_after_write_is_durable = true}};
};

INSTANTIATE_TEST_SUITE_P(Durable, ByMethod,
                         testing::Values(Method::native, Method::read_after_write, Method::request),
                         [](const auto& one) {
                             return (std::array{"native", "read", "request"}).at(one.index);
                         });

TEST_P(ByMethod, WritesOfAnySizeArriveAndReadBack) {
    Connection connection =
        served.connect({.method = GetParam(), .depth = 8, .max_transfer = 100'000});
    EXPECT_EQ(connection.method(Placement::persistent), GetParam());
    for (const std::size_t size : {0, 1, 1025, 100'001, 600'000}) {
        for (const bool registered : {false, true}) {
            std::string data = noise(size);
            std::string back(size, '\0');
            const Registration from =
                connection.register_buffer(registered ? writable(data) : MutableBytes{});
            const Registration to =
                connection.register_buffer(registered ? writable(back) : MutableBytes{});
            connection.durable_write(region_size - size, as_bytes(data));
            EXPECT_TRUE(served.text(region_size - size, size) == data) << size;
            EXPECT_EQ(served.text(region_size - size - 1, 1)[0], 0) << size;
            connection.read(region_size - size, writable(back));
            EXPECT_TRUE(back == data) << size;
        }
    }
    connection.flush({0, region_size});
    connection.flush_region();
}

// Each write covers the second half of the one before. Some are whole numbers of packets.
TEST_P(ByMethod, WritesThatArePostedTogetherLandInOrder) {
    for (const std::uint32_t depth : {8, 256}) {
        Connection connection = served.connect({.method = GetParam(), .depth = depth});
        std::string data = noise(200'000);
        const Registration registration =
            connection.register_buffer(depth == 8 ? MutableBytes{} : writable(data));
        std::string expected(served.text(0, data.size()));
        std::vector<Write> writes;
        std::vector<Range> ranges;
        for (std::size_t i = 0, offset = 0; i < 40; ++i) {
            const std::size_t size = std::array{4096, 1, 1024, 0, 8192, 4097, 9216, 2048}.at(i % 8);
            const std::string_view part = std::string_view(data).substr(i * depth, size);
            writes.push_back({offset, as_bytes(part)});
            ranges.push_back({offset, size});
            expected.replace(offset, size, part);
            offset += size / 2;
        }
        connection.wait(connection.post_writes(writes, ranges));
        EXPECT_TRUE(served.text(0, expected.size()) == expected) << depth;
    }
}

TEST_P(ByMethod, PipelinedCommitsKeepTheirOrder) {
    Connection connection = served.connect({.method = GetParam(), .depth = 16});
    const std::string data = noise(std::size_t{200} * 100);
    Ticket last;
    for (std::uint64_t i = 0; i < 200; ++i) {
        last =
            connection.post_commit(8 + i * 100, as_bytes(data).subspan(i * 100, 100), {0, i + 1});
        const std::size_t vouched = word_at(served.memory, 0) * 100;
        ASSERT_TRUE(served.text(8, vouched) == data.substr(0, vouched));
    }
    connection.wait(last);
    EXPECT_EQ(word_at(served.memory, 0), 200U);
    connection.post_atomic_write({0, 7});
    connection.write(0, as_bytes("overtake"));
    EXPECT_EQ(served.text(0, 8), "overtake");
}

TEST_P(ByMethod, OnlyARequestNeedsTheServersProcessor) {
    Connection connection = served.connect({.timeout = 10s, .method = GetParam()});
    served.pause();
    const Ticket flushed = connection.post_durable_write(0, as_bytes("data"));
    if (GetParam() == Method::request) {
        wait_until([&] { return served.text(0, 4) == "data"; }, "the write");
        EXPECT_EQ(connection.receive({}, 300ms), std::nullopt);
        EXPECT_FALSE(connection.done(flushed));
        served.resume();
    }
    connection.wait(flushed);
}

TEST_P(ByMethod, TheDataPathDoesNotAllocate) {
    Connection connection = served.connect({.method = GetParam()});
    std::string data = noise(2000);
    const std::size_t before = allocations();
    for (int i = 0; i < 20; ++i) {
        connection.post_durable_write(64, as_bytes(data));
        connection.post_commit(64, as_bytes(data), {0, 1});
        connection.post_send(as_bytes("message"));
        connection.read(64, writable(data));
    }
    EXPECT_EQ(allocations(), before);
    EXPECT_GT(before, 0U);
}

TEST(Guarantee, TheBestMethodIsChosenAndAnUndeclaredOneRefused) {
    const Served served(blank_dax());
    EXPECT_EQ(served.connect().method(Placement::persistent),
              devices_have_flush() ? Method::native : Method::request);
    EXPECT_EQ(code_of([&] { (void)served.connect({.method = Method::read_after_write}); }),
              Errc::unsupported);
    EXPECT_EQ(code_of([&] { (void)served.connect({.method = Method::native}); }),
              devices_have_flush() ? std::error_code() : Errc::unsupported);
}

TEST(Guarantee, RamIsNeverPersistent) {
    EXPECT_EQ(code_of([] { Served(Memory::ram(4096), {.require_persistent = true}); }),
              Errc::not_persistent);
    EXPECT_EQ(code_of([] { Served(Memory::ram(4096), {.read_after_write_is_durable = true}); }),
              Errc::not_persistent);
    const Served served(Memory::ram(4096));
    Connection connection = served.connect();
    EXPECT_EQ(code_of([&] { connection.durable_write(0, as_bytes("no")); }), Errc::not_persistent);
    EXPECT_EQ(code_of([&] { connection.commit(8, as_bytes("no"), {0, 1}); }), Errc::not_persistent);
    EXPECT_EQ(code_of([&] { Log({served.endpoint}); }), Errc::not_persistent);
    connection.commit(16, as_bytes("yes"), {24, 1}, Placement::global);
    EXPECT_EQ(served.text(0, 19), std::string(16, '\0') + "yes");
}

// A read would see the page cache. Only a finished write to the disk marks a block as written.
TEST(Guarantee, AFileIsDurableByRequest) {
    constexpr std::uint64_t far = 2 << 20; // beyond the largest folio
    const ScratchFile file;
    const Served served(Memory::map(file.path, far + 4096));
    run_program({"fallocate", "--zero-range", "--length", std::to_string(far + 4096), file.path});
    Connection connection = served.connect();
    EXPECT_EQ(connection.method(Placement::persistent), Method::request);
    const std::string data = noise(9000);
    connection.write(5001, as_bytes(data));
    if (!file.is_unwritten(5001)) {
        skip("the filesystem does not show which blocks have been written");
    }
    connection.commit(5001, as_bytes(data), {far, 0x41});
    for (const std::uint64_t offset : {5001UL, 9000UL, 14'000UL, far}) {
        EXPECT_FALSE(file.is_unwritten(offset)) << offset;
    }
    EXPECT_TRUE(file.contents().substr(5001, 9000) == data);
    EXPECT_EQ(file.contents()[far], 'A');
}

TEST(Guarantee, DeviceDaxIsWrittenBackByRequest) {
    const Served served(blank_dax());
    served.connect({.method = Method::request}).commit(5001, as_bytes(noise(9000)), {8, 1});
    std::vector<std::pair<std::ptrdiff_t, std::size_t>> ranges;
    for (const Bytes range : take_persisted()) {
        ranges.emplace_back(range.data() - served.memory.bytes().data(), range.size());
    }
    EXPECT_EQ(ranges, (decltype(ranges){{5001, 9000}, {8, 8}}));
}

TEST(Range, OneOutsideTheRegionChangesNothing) {
    const Served served(Memory::ram(100));
    Connection connection = served.connect();
    std::string two = "xx";
    for (const std::uint64_t offset : {99UL, 101UL, UINT64_MAX}) {
        EXPECT_EQ(code_of([&] { connection.write(offset, as_bytes(two)); }), Errc::out_of_range);
        EXPECT_EQ(code_of([&] { connection.read(offset, writable(two)); }), Errc::out_of_range);
        EXPECT_EQ(code_of([&] { connection.flush({offset, 2}, Placement::global); }),
                  Errc::out_of_range);
        EXPECT_EQ(
            code_of([&] { connection.commit(0, as_bytes(two), {offset, 1}, Placement::global); }),
            Errc::out_of_range);
    }
    EXPECT_EQ(code_of([&] { connection.atomic_write({4, 1}); }), std::errc::invalid_argument);
    connection.write(98, as_bytes(two));
    EXPECT_EQ(served.text(0, 100), std::string(98, '\0') + two);
}

TEST(Range, OneLongerThanTheProtocolAllowsIsSplit) {
    need_slow();
    const Served served(Memory::map(dax_path()));
    if (served.memory.bytes().size() <= 1U << 31 || !devices_have_flush()) {
        skip("needs FLUSH, and over 2 GiB in RXE_DAX");
    }
    Connection connection =
        served.connect({.timeout = 10min, .method = Method::native, .max_transfer = UINT64_MAX});
    EXPECT_EQ(code_of([&] { connection.flush({0, connection.size()}); }), std::error_code());
}

TEST(Peer, ItsEndIsALastingError) {
    Served served(Memory::ram(4096));
    Connection connection = served.connect();
    connection.progress();
    const int fd = connection.fd();
    served.stop();
    wait_until([&] { return is_readable(fd); }, "the descriptor");
    std::string room(8, '\0');
    EXPECT_EQ(code_of([&] { connection.receive(writable(room), 30s); }), Errc::peer_lost);
    EXPECT_EQ(code_of([&] { connection.write(0, as_bytes("x")); }), Errc::peer_lost);
    EXPECT_EQ(code_of([&] { (void)served.connect(); }), Errc::refused);
}

TEST(Peer, ItsSilenceIsATimeOut) {
    Served served(Memory::ram(4096));
    Connection connection = served.connect({.timeout = 3s});
    served.pause();
    EXPECT_EQ(code_of([&] { connection.send(as_bytes("x")); }), Errc::timed_out);
    EXPECT_EQ(code_of([&] { (void)served.connect({.timeout = 200ms}); }), Errc::timed_out);
}

TEST(Peer, ADeadOneIsGivenUpAfterEightPeriods) {
    need_scratch();
    if (device_name() == peer_device_name()) {
        skip("there is only one device");
    }
    if (!std::filesystem::exists("/sys/class/infiniband/" + device_name() + "/retry_backoff")) {
        skip("the device does not back off");
    }
    const Served served(Memory::ram(4096));
    constexpr auto period = 268ms; // an exact ACK time-out
    Connection connection =
        served.connect({.retransmit_after = period, .source = address_of_device(device_name())});
    connection.write(0, as_bytes("alive"));
    const std::string netdev =
        read_line("/sys/class/infiniband/" + device_name() + "/ports/1/gid_attrs/ndevs/0");
    run_program({"tc", "qdisc", "add", "dev", netdev, "root", "netem", "loss", "100%"});
    const auto start = std::chrono::steady_clock::now();
    const std::error_code code = code_of([&] { connection.write(0, as_bytes("dead")); });
    const auto periods = (std::chrono::steady_clock::now() - start) / period;
    run_program({"tc", "qdisc", "del", "dev", netdev, "root"});
    EXPECT_EQ(code, Errc::peer_lost);
    EXPECT_GE(periods, 6);
    EXPECT_LT(periods, 16); // with room for a busy host; a full back-off takes 27
}

TEST(Peer, IsReachedByIPv6) {
    const Served served(Memory::ram(4096), {}, AF_INET6);
    served.connect().durable_write(0, as_bytes("six"), Placement::global);
    EXPECT_EQ(served.text(0, 3), "six");
}

} // namespace
} // namespace selftest
