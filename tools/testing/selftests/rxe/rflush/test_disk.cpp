// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "test_disk.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace selftest {
namespace {

constexpr const char* disk_flush_parameter = "/sys/module/rdma_rxe/parameters/disk_flush";

} // namespace

void await_write_back(const std::string& path) {
    constexpr long cachestat = 451;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open " + path);
    const std::array<std::uint64_t, 2> everything{};
    struct {
        std::uint64_t cached, dirty, writing, evicted, recently_evicted;
    } pages{};
    wait_until(
        [&] {
            if (syscall(cachestat, file.get(), everything.data(), &pages, 0) != 0) {
                skip("this kernel has no cachestat()");
            }
            return pages.writing != 0;
        },
        "a write-back to begin");
}

TestDevice::TestDevice() : name_(std::filesystem::path(image_.path).filename()) {
    need_scratch();
    std::cout << "\x1e"
                 "expect I/O error|EXT4-fs warning|convert unwritten extents|device-mapper\n"
              << std::flush;
    std::filesystem::resize_file(image_.path, sectors * 512);
    run_program({"modprobe", "-a", "loop", "dm_mod"});
    loop_ = run_program({"losetup", "--show", "--find", image_.path});
    loop_.pop_back();
    run_program({"dmsetup", "create", name_, "--noudevsync", "--table", linear(0, sectors)});
    run_program({"dmsetup", "mknodes", name_});
}

TestDevice::~TestDevice() {
    run_program({"sh", "-c", "dmsetup remove --noudevsync $0; dmsetup mknodes; losetup -d $1",
                 name_, loop_});
}

std::string TestDevice::stored(std::size_t offset, std::size_t length) const {
    std::string text(length, '?');
    std::ifstream(image_.path)
        .seekg(static_cast<std::streamoff>(offset))
        .read(text.data(), static_cast<std::streamsize>(length));
    return text;
}

std::uint64_t TestDevice::flushes() const {
    constexpr int column = 16; // Documentation/block/stat.rst
    std::ifstream counters("/sys/block" + loop_.substr(loop_.rfind('/')) + "/stat");
    std::uint64_t count = 0;
    for (int i = 0; i < column; ++i) {
        counters >> count;
    }
    return count;
}

std::string TestDevice::linear(std::uint64_t start, std::uint64_t end) const {
    const std::string first = std::to_string(start);
    return first + ' ' + std::to_string(end - start) + " linear " + loop_ + ' ' + first;
}

void TestDevice::fail_at(std::uint64_t sector) {
    load((sector != 0 ? linear(0, sector) + '\n' : "") + std::to_string(sector) + " 16 error\n" +
         linear(sector + 16, sectors));
}

void TestDevice::fail_writes() {
    load("0 " + std::to_string(sectors) + " flakey " + loop_ + " 0 0 3600 1 error_writes");
}

void TestDevice::stall() {
    run_program({"dmsetup", "suspend", "--nolockfs", "--noudevsync", name_});
}

void TestDevice::load(const std::string& table) {
    run_program({"sh", "-ec",
                 "echo \"$1\" | dmsetup load $0; dmsetup resume --nolockfs --noudevsync $0", name_,
                 table});
}

TestDisk::TestDisk(bool journal) {
    std::filesystem::remove(folder_.path);
    std::filesystem::create_directory(folder_.path);
    run_program(
        {"mkfs.ext4", "-qF", "-b4096", "-O", journal ? "has_journal" : "^has_journal", node()});
    run_program({"mount", node(), folder_.path});
}

TestDisk::~TestDisk() {
    run_program({"sh", "-c", "umount $0; rmdir $0", folder_.path});
}

DiskFlush::DiskFlush(bool on) {
    if (std::filesystem::exists(disk_flush_parameter)) {
        need_scratch();
        before_ = read_line(disk_flush_parameter);
        std::ofstream(disk_flush_parameter) << on;
    } else if (on) {
        skip("the driver does not flush disks");
    }
}

DiskFlush::~DiskFlush() {
    if (!before_.empty()) {
        std::ofstream(disk_flush_parameter) << before_;
    }
}

} // namespace selftest
