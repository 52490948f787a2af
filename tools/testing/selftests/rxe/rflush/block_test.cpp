// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A block device as a server's memory.
#include "test_disk.hpp"

#include <filesystem>

namespace selftest {
namespace {

TEST(BlockDevice, ADurableWriteIsOnTheDiskAndItsCacheIsFlushed) {
    const TestDevice device;
    const Served served(Memory::map(device.node()), {.require_persistent = true});
    Connection connection = served.connect();
    EXPECT_EQ(connection.size(), TestDevice::sectors * 512);
    const std::uint64_t flushes = device.flushes();
    connection.durable_write(connection.size() - 4, as_bytes("kept"));
    EXPECT_EQ(device.stored(connection.size() - 4, 4), "kept");
    EXPECT_GT(device.flushes(), flushes);
}

TEST(BlockDevice, HasOneServerAndCanBeInspectedBesideIt) {
    const TestDevice device;
    EXPECT_EQ(code_of([&] { Memory::map(device.node(), TestDevice::sectors * 512 + 1); }),
              Errc::out_of_range);
    const Served served(Memory::map(device.node(), 5000));
    EXPECT_EQ(served.memory.bytes().size(), 5000U);
    EXPECT_TRUE(says(message_of([&] { Memory::map(device.node()); }), "another server"));
    served.connect().durable_write(0, as_bytes("seen"));
    const Memory inspected = Memory::map(device.node(), 4, Memory::Use::inspect);
    EXPECT_EQ(as_text(inspected.bytes()), "seen");
}

TEST(BlockDevice, OneInUseIsRefusedWithItsUser) {
    const TestDisk disk;
    EXPECT_TRUE(says(message_of([&] { Memory::map(disk.node()); }), "is mounted on /var/tmp/"));
    EXPECT_TRUE(says(message_of([&] { Memory::map(disk.lower_node()); }), "part of dm-"));
}

TEST(BlockDevice, AMistypedNameCreatesNoFile) {
    const std::string typo = "/dev/rflush-no-such-disk";
    const ScratchFile link;
    std::filesystem::remove(link.path);
    std::filesystem::create_symlink(typo, link.path);
    for (const std::string& path : {typo, "/var/.." + typo, link.path}) {
        EXPECT_EQ(code_of([&] { Memory::map(path, 4096); }), std::errc::no_such_file_or_directory);
        EXPECT_FALSE(std::filesystem::remove(typo)) << path;
    }
}

TEST(BlockDevice, OneInRamIsNotPersistent) {
    need_scratch();
    run_program({"modprobe", "brd"});
    EXPECT_TRUE(says(Memory::map("/dev/ram0", 4096).why_not_persistent(), "ordinary RAM"));
    run_program({"modprobe", "-r", "brd"});
}

TEST(BlockDevice, AFailedWriteBackStands) {
    TestDevice device;
    const Served served(Memory::map(device.node()));
    Connection connection = served.connect({.method = Method::request});
    connection.durable_write(0, as_bytes("kept"));
    device.fail_at(0);
    EXPECT_TRUE(
        says(message_of([&] { connection.durable_write(0, as_bytes("lost")); }), "disk failed"));
    device.heal();
    EXPECT_EQ(code_of([&] { served.memory.persist({0, 4}); }), std::errc::io_error);
}

TEST(BlockDevice, OneThatShrinksIsLost) {
    TestDevice device;
    const Memory memory = Memory::map(device.node());
    device.shrink();
    EXPECT_TRUE(says(message_of([&] { memory.persist({0, 4}); }), "truncated"));
}

} // namespace
} // namespace selftest
