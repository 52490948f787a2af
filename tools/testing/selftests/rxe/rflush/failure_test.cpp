// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a failure of the server's memory leaves behind.
#include "test_disk.hpp"

#include <sys/mman.h>

#include <filesystem>

namespace selftest {
namespace {

using namespace std::chrono_literals;

/// The disk fails before each write, or on a slow machine the kernel could save the page first.
class FailingDisk : public testing::Test {
protected:
    DiskFlush disk_flush{false};
    TestDisk disk;
    std::optional<Served> served{std::in_place, Memory::map(disk.file(), 8192)};
};

TEST_F(FailingDisk, AFailedWriteBackFailsEveryLaterFlush) {
    Connection a = served->connect();
    Connection b = served->connect();
    disk.fail();
    a.write(0, as_bytes("lost"));
    EXPECT_TRUE(says(message_of([&] { b.flush_region(); }), "disk failed"));
    disk.heal();
    EXPECT_NE(code_of([&] { a.flush({0, 4}); }), std::error_code());
    EXPECT_TRUE(says(message_of([&] { served->connect().flush({0, 4}); }), "disk failed"));
    EXPECT_EQ(code_of([&] { served->memory.persist({0, 4}); }), std::errc::io_error);
    EXPECT_TRUE(says(served->memory.why_not_persistent(), "write-back"));

    // The next server must not show, and then vouch for, what only the page cache holds.
    served.reset();
    served.emplace(Memory::map(disk.file()));
    EXPECT_EQ(served->text(0, 4), std::string(4, '\0'));
    served->connect().durable_write(0, as_bytes("kept"));
}

TEST_F(FailingDisk, TheApplicationsOwnSyncDoesNotHideAFailure) {
    if (served->memory.kind() != Memory::Kind::file) {
        skip("the application sees only a copy");
    }
    Connection connection = served->connect();
    disk.fail();
    connection.write(0, as_bytes("lost"));
    EXPECT_NE(msync(served->memory.bytes().data(), 4096, MS_SYNC), 0);
    disk.heal();
    EXPECT_EQ(code_of([&] { connection.flush({0, 4}); }), Errc::remote_failure);
}

// The commit has no data of its own to fail on, and would vouch for the write before it.
TEST_F(FailingDisk, ACommitBehindAFailedFlushIsNotStored) {
    Connection connection = served->connect();
    disk.fail();
    connection.write(0, as_bytes("lost"));
    served->pause();
    connection.post_flush({0, 4});
    const Ticket commit = connection.post_commit(4096, {}, {4096, 1});
    served->resume();
    EXPECT_EQ(code_of([&] { connection.wait(commit); }), Errc::remote_failure);
    served->pause();
    EXPECT_EQ(word_at(served->memory, 4096), 0U);
}

class NativeFlushOnADisk : public testing::Test {
protected:
    DiskFlush disk_flush{true};
    TestDisk disk;
    std::string said;
    Served served{Memory::map(disk.file(), 8192),
                  {.on_error = [&](const Error& problem) { said += problem.what(); }}};
    Connection connection = served.connect({.method = Method::native});
};

TEST_F(NativeFlushOnADisk, IsPreferredAndNeedsNoServerThread) {
    EXPECT_EQ(served.connect().method(Placement::persistent), Method::native);
    served.pause();
    EXPECT_TRUE(served.server->offers(Placement::persistent, Method::native));
    connection.commit(8, as_bytes("kept"), {4096, 1});
    EXPECT_EQ(disk.stored(extent_at(disk.file(), 0).fe_physical + 8, 4), "kept");
}

TEST_F(NativeFlushOnADisk, AFailureIsExplainedAtBothEnds) {
    Connection idle = served.connect();
    connection.durable_write(0, as_bytes("kept"));
    disk.fail();
    EXPECT_TRUE(
        says(message_of([&] { connection.durable_write(0, as_bytes("lost")); }), "disk failed"));
    disk.heal();
    EXPECT_EQ(code_of([&] { idle.receive({}, 5s); }), Errc::peer_lost);
    EXPECT_TRUE(says(message_of([&] { (void)served.connect(); }), "disk failed"));
    served.pause();
    EXPECT_TRUE(says(said, "a write-back of"));
}

// The server is paused, so it cannot be its disconnecting that stops the acknowledgement.
TEST_F(NativeFlushOnADisk, FailsOnceTheOwnerHasSeenAFailure) {
    served.pause();
    connection.durable_write(0, as_bytes("kept"));
    disk.fail();
    connection.write(0, as_bytes("lost"));
    EXPECT_EQ(code_of([&] { served.memory.persist({0, 4}); }), std::errc::io_error);
    disk.heal();
    EXPECT_EQ(code_of([&] { connection.flush({0, 4}); }), Errc::remote_failure);
}

TEST(FailedRequest, NothingBehindItRunsAndOtherClientsGoOn) {
    int messages = 0;
    Served served(Memory::ram(4096), {.on_message = [&](ClientId, Bytes) {
                      ++messages;
                      throw Error(Errc::damaged, "the application refuses it");
                  }});
    Connection connection = served.connect({.method = Method::request});
    Connection other = served.connect({.method = Method::request});
    served.pause();
    connection.post_send({});
    connection.post_send({});
    const Ticket commit = connection.post_commit(8, as_bytes("x"), {0, 1}, Placement::global);
    connection.receive({}, 200ms);
    served.resume();
    EXPECT_EQ(code_of([&] { connection.wait(commit); }), Errc::remote_failure);
    other.atomic_write({16, 1});
    served.pause();
    EXPECT_EQ(messages, 1);
    EXPECT_EQ(word_at(served.memory, 0), 0U);
}

struct Mishap {
    const char* name;
    const char* word;
    void (*happen)(const std::string& path);
};

constexpr std::uint64_t file_size = 64 << 10;

constexpr std::array mishaps{
    Mishap{"deleted", "deleted", [](const std::string& path) { std::filesystem::remove(path); }},
    Mishap{"replaced", "deleted",
           [](const std::string& path) { std::filesystem::rename(ScratchFile().path, path); }},
    Mishap{"truncated", "truncated",
           [](const std::string& path) { std::filesystem::resize_file(path, 0); }},
    Mishap{"regrown", "truncated",
           [](const std::string& path) {
               std::filesystem::resize_file(path, 0);
               std::filesystem::resize_file(path, file_size);
           }},
};

class LostFile : public testing::TestWithParam<std::size_t> {
protected:
    const Mishap& mishap = mishaps.at(GetParam());
    ScratchFile file;
    std::string said;
    Served served{Memory::map(file.path, file_size),
                  {.on_error = [&](const Error& problem) { said += problem.what(); }}};
    Connection connection = served.connect({.method = Method::request});
};

INSTANTIATE_TEST_SUITE_P(Served, LostFile, testing::Range<std::size_t>(0, mishaps.size()),
                         [](const auto& one) { return mishaps.at(one.param).name; });

TEST_P(LostFile, AQueuedCommitIsRefusedWithTheReason) {
    connection.commit(8, as_bytes("before"), {0, 1});
    served.pause();
    const Ticket queued = connection.post_commit(16, as_bytes("after"), {0, 2});
    connection.receive({}, 100ms);
    mishap.happen(file.path);
    served.resume();
    EXPECT_NE(code_of([&] { connection.wait(queued); }), std::error_code());
    EXPECT_TRUE(says(message_of([&] { (void)served.connect(); }), mishap.word));
    served.pause();
    EXPECT_TRUE(says(said, mishap.word));
    EXPECT_FALSE(served.server->offers(Placement::persistent, Method::request));
}

// One that flushes natively would never send the server a request to refuse.
TEST_P(LostFile, AnIdleClientIsCutOff) {
    mishap.happen(file.path);
    EXPECT_EQ(code_of([&] { connection.receive({}, 5s); }), Errc::peer_lost);
}

TEST(ServedFile, MayGrowAndBeRenamed) {
    const ScratchFile file;
    const ScratchFile other;
    const Served served(Memory::map(file.path, 5000));
    Connection connection = served.connect();
    std::filesystem::resize_file(file.path, file_size);
    std::filesystem::rename(file.path, other.path);
    connection.commit(4990, as_bytes("still here"), {0, 1});
    EXPECT_EQ(other.contents().substr(4990, 10), "still here");
}

} // namespace
} // namespace selftest
