// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Losses that a served file's own sync would not report.
#include "test_disk.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace selftest {
namespace {

constexpr std::size_t two_pages = 8192;

void need_rxe_flush() {
    if (!std::filesystem::exists("/sys/module/rdma_rxe/parameters/implementation")) {
        skip("only rxe-flush sees which disk has failed, and in whose sync");
    }
}

/// Two files on one disk. The second has a write that has reached only the disk's cache.
class SharedDisk : public testing::Test {
protected:
    SharedDisk() {
        connection.write(0, as_bytes("lost"));
        const Descriptor file(open(second.memory.name().c_str(), O_RDONLY | O_CLOEXEC), "open");
        sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    }

    DiskFlush disk_flush{false};
    TestDisk disk{true};
    /// It is so long that even of a copy, a flush writes nothing, and only flushes the cache.
    static constexpr Range all{0, 128 << 10};
    Memory first = Memory::map(disk.file(), all.length);
    Served second{Memory::map(disk.file() + "2", two_pages)};
    Connection connection = second.connect();
};

TEST_F(SharedDisk, OneFilesFailedFlushFailsTheOther) {
    disk.fail_writes();
    EXPECT_EQ(code_of([&] { first.persist(all); }), std::errc::io_error);
    disk.heal();
    EXPECT_TRUE(says(message_of([&] { connection.flush({0, 4}); }), "disk failed"));
    EXPECT_TRUE(says(second.memory.why_not_persistent(), "failed to flush its cache"));
    Memory::map(disk.file() + "3", two_pages).persist({0, 4});
}

TEST_F(SharedDisk, TheDiskBeneathItIsNotBlamed) {
    need_rxe_flush();
    const ScratchFile file;
    const Memory beneath = Memory::map(file.path, two_pages);
    disk.fail_writes();
    EXPECT_EQ(code_of([&] { first.persist(all); }), std::errc::io_error);
    disk.heal();
    EXPECT_EQ(code_of([&] { beneath.persist({0, 4}); }), std::error_code());
}

TEST_F(SharedDisk, AnotherProgramsFailedSyncCounts) {
    need_rxe_flush();
    disk.fail_writes();
    run_program({"sh", "-c", "! sync --data $0", disk.file()});
    disk.heal();
    EXPECT_EQ(code_of([&] { connection.flush({0, 4}); }), Errc::remote_failure);
}

TEST_F(SharedDisk, NothingIsPersistentWhileTheMountHasNoBarriers) {
    const std::string folder = std::filesystem::path(disk.file()).parent_path();
    run_program({"mount", "--options-mode", "ignore", "-o", "remount,nobarrier", folder});
    EXPECT_EQ(code_of([&] { first.persist(all); }), Errc::not_persistent);
    EXPECT_EQ(code_of([&] { connection.flush({0, 4}); }), Errc::remote_failure);
    run_program({"mount", "--options-mode", "ignore", "-o", "remount,barrier", folder});
    second.connect().flush({0, 4});
}

TEST(ServedFile, HasNoUnwrittenExtentsOnExt4) {
    constexpr std::uint64_t old_size = 5 * 4096 + 100;
    constexpr std::uint64_t size = (1 << 20) + 100;
    const TestDisk disk;
    std::ofstream(disk.file()) << "kept";
    run_program({"fallocate", "--length", std::to_string(old_size), disk.file()});
    const Memory memory = Memory::map(disk.file(), size);
    for (std::uint64_t offset = 0; offset < size; offset += 4096) {
        ASSERT_EQ(extent_at(disk.file(), offset).fe_flags & FIEMAP_EXTENT_UNWRITTEN, 0U) << offset;
    }
    EXPECT_EQ(std::filesystem::file_size(disk.file()), size);
    EXPECT_TRUE(as_text(memory.bytes()) == "kept" + std::string(size - 4, '\0'));
}

// Such a page cannot be dropped, so clients see it, and a flush would find nothing to write.
TEST(ServedFile, AFailedPageThatIsMappedElsewhereIsWrittenAgain) {
    TestDisk disk;
    std::ofstream(disk.file()) << std::string(two_pages, '-');
    const Descriptor file(open(disk.file().c_str(), O_RDWR | O_CLOEXEC), "open");
    ASSERT_EQ(fsync(file.get()), 0);
    void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    ASSERT_NE(page, MAP_FAILED);
    disk.fail();
    std::memcpy(page, "seen", 4);
    EXPECT_NE(fdatasync(file.get()), 0);
    disk.heal();
    {
        const Memory memory = Memory::map(disk.file());
        memory.persist({0, 4});
        EXPECT_EQ(disk.stored(extent_at(disk.file(), 0).fe_physical, 4),
                  as_text(memory.bytes().first(4)));
    }
    munmap(page, 4096);
}

TEST(ServedFile, OneThatIsOnlyInspectedIsNotPersistentOnceDeleted) {
    const ScratchFile file;
    std::filesystem::resize_file(file.path, two_pages);
    const Memory memory = Memory::map(file.path, 0, Memory::Use::inspect);
    memory.persist({0, 4});
    std::filesystem::remove(file.path);
    EXPECT_EQ(code_of([&] { memory.persist({0, 4}); }), std::errc::no_such_file_or_directory);
}

} // namespace
} // namespace selftest
