// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "served.hpp"

#include <poll.h>

#include <future>

namespace selftest {
namespace {

using Texts = std::vector<std::string>;

Texts texts_of(LogReader reader) {
    Texts texts;
    reader.read(reader.first(), [&](const Record& record) {
        texts.emplace_back(as_text(record.data));
        return true;
    });
    return texts;
}

/// One replica on an NVDIMM and a smaller one in a file, so two methods side by side.
class Replication : public testing::Test {
protected:
    void expect_everywhere(const Texts& expected) {
        EXPECT_TRUE(texts_of(LogReader(dax.endpoint)) == expected);
        EXPECT_TRUE(texts_of(LogReader(as_bytes(file.contents()))) == expected);
    }

    ScratchFile file;
    Served dax{blank_dax()};
    Served disk{Memory::map(file.path, 16384)};
    std::vector<Endpoint> both{dax.endpoint, disk.endpoint};
};

TEST_F(Replication, TrimmedSpaceIsReused) {
    Log log(both);
    Texts batch;
    for (Sequence turn = 1; turn <= 8; ++turn) {
        log.trim(log.last() + 1);
        batch = {noise(5000), "", noise(turn * 301)};
        EXPECT_EQ(
            log.append(std::array{as_bytes(batch[0]), as_bytes(batch[1]), as_bytes(batch[2])}),
            turn * 3);
    }
    EXPECT_EQ(code_of([&] { log.append(as_bytes(noise(5000))); }), Errc::log_full);
    expect_everywhere(batch);
}

TEST_F(Replication, AReturningReplicaCatchesUp) {
    Log log(both);
    log.append(as_bytes("one"));
    disk.stop();
    try {
        log.append(as_bytes("two"));
        FAIL() << "acknowledged without a replica";
    } catch (const ReplicaError& problem) {
        EXPECT_EQ(problem.replica(), disk.endpoint);
    }
    log.drop(disk.endpoint);
    EXPECT_EQ(log.append(as_bytes("three")), 3U);
    disk.restart();
    log.add(disk.endpoint);
    log.append(as_bytes("four"));
    expect_everywhere({"one", "two", "three", "four"});
}

TEST_F(Replication, ANewWriterCutsTheOldOneOff) {
    Log old(both);
    old.append(as_bytes("old"));
    Log current(both);
    current.append(as_bytes("new"));
    EXPECT_EQ(code_of([&] { old.append(as_bytes("too late")); }), Errc::stale_writer);
    EXPECT_EQ(code_of([&] { Log(both, {.epoch = current.epoch()}); }), Errc::stale_writer);
    expect_everywhere({"old", "new"});
}

TEST_F(Replication, TheHigherEpochWinsAlthoughALowerOneClaimsWhileItConnects) {
    Log old(both);
    old.append(as_bytes("one"));
    // Epoch 6 reads the first replica's header, and then waits for the second to accept it.
    disk.pause();
    disk.server->poll({});
    auto six = std::async(std::launch::async,
                          [&] { return Log(both, {.epoch = 6}).append(as_bytes("six")); });
    pollfd request{.fd = disk.server->fd(), .events = POLLIN, .revents = 0};
    ASSERT_EQ(poll(&request, 1, 30000), 1);
    Log five({dax.endpoint}, {.epoch = 5});
    five.append(as_bytes("five"));
    disk.resume();
    EXPECT_EQ(six.get(), 3U);
    EXPECT_EQ(code_of([&] { five.append(as_bytes("too late")); }), Errc::stale_writer);
    expect_everywhere({"one", "five", "six"});
}

TEST_F(Replication, AReaderLearnsThatARecordWasReplaced) {
    Log old(both);
    dax.stop();
    EXPECT_TRUE(code_of([&] { old.append(as_bytes("old")); }));
    LogReader reader(disk.endpoint);
    const auto any = [](const Record&) { return true; };
    reader.read(1, any);
    dax.restart();
    Log current({dax.endpoint});
    current.append(as_bytes("new"));
    current.add(disk.endpoint);
    EXPECT_EQ(code_of([&] { reader.read(2, any); }), Errc::diverged);
}

TEST_F(Replication, AnErasedRegionTakesANewLog) {
    Log({disk.endpoint}).append(as_bytes("another log"));
    Log log({dax.endpoint});
    log.append(as_bytes("this log"));
    EXPECT_EQ(code_of([&] { log.add(disk.endpoint); }), Errc::foreign_region);
    Connection connection = disk.connect();
    erase_log(connection);
    log.add(disk.endpoint);
    expect_everywhere({"this log"});
}

} // namespace
} // namespace selftest
