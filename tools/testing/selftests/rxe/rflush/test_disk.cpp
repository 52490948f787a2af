// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "test_disk.hpp"

#include <filesystem>
#include <fstream>

namespace selftest {

TestDisk::TestDisk()
    : name_(std::filesystem::path(image_.path).filename()), folder_(image_.path + ".mount") {
    need_scratch();
    std::cout << "\x1e"
                 "expect I/O error|EXT4-fs warning|convert unwritten extents|device-mapper\n"
              << std::flush;
    std::filesystem::resize_file(image_.path, sectors * 512);
    std::filesystem::create_directory(folder_);
    run_program({"modprobe", "-a", "loop", "dm_mod"});
    loop_ = run_program({"losetup", "--show", "--find", image_.path});
    loop_.pop_back();
    run_program({"dmsetup", "create", name_, "--noudevsync", "--table", linear(0, sectors)});
    const std::string node = "/dev/mapper/" + name_;
    run_program({"dmsetup", "mknodes", name_});
    run_program({"mkfs.ext4", "-qF", "-b4096", "-O", "^has_journal", node});
    run_program({"mount", node, folder_});
}

TestDisk::~TestDisk() {
    run_program({"sh", "-c", "umount $1; rmdir $1; dmsetup remove --noudevsync $0; losetup -d $2",
                 name_, folder_, loop_});
}

std::string TestDisk::linear(std::uint64_t start, std::uint64_t end) const {
    const std::string first = std::to_string(start);
    return first + ' ' + std::to_string(end - start) + " linear " + loop_ + ' ' + first;
}

void TestDisk::fail() {
    const fiemap_extent extent = extent_at(file(), 0);
    const std::uint64_t start = extent.fe_physical / 512;
    load(linear(0, start) + '\n' + std::to_string(start) + " 16 error\n" +
         linear(start + 16, sectors));
}

void TestDisk::load(const std::string& table) {
    run_program({"sh", "-ec",
                 "echo \"$1\" | dmsetup load $0; dmsetup resume --nolockfs --noudevsync $0", name_,
                 table});
}

} // namespace selftest
