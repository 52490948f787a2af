// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Disks that can be made to fail or to stall.
#pragma once

#include "served.hpp"

namespace selftest {

/// Returns once some page of the file or block device is on its way to the disk.
void await_write_back(const std::string& path);

/// A device of the device mapper, over a file.
class TestDevice {
public:
    static constexpr std::uint64_t sectors = 16384;

    TestDevice();
    TestDevice(const TestDevice&) = delete;
    ~TestDevice();

    [[nodiscard]] std::string node() const { return "/dev/mapper/" + name_; }
    /// The device beneath it.
    [[nodiscard]] const std::string& lower_node() const { return loop_; }
    /// What has reached the disk.
    [[nodiscard]] std::string stored(std::size_t offset, std::size_t length) const;
    /// How often the disk's cache has been flushed.
    [[nodiscard]] std::uint64_t flushes() const;

    /// Fails every access to the 8 KiB from that sector on, and only to those.
    void fail_at(std::uint64_t sector);
    /// Fails every write, and every flush of the cache.
    void fail_writes();
    void shrink() { load(linear(0, sectors / 2)); }
    /// Holds every access back until heal().
    void stall();
    void heal() { load(linear(0, sectors)); }

private:
    [[nodiscard]] std::string linear(std::uint64_t start, std::uint64_t end) const;
    void load(const std::string& table);

    ScratchFile image_;
    std::string name_;
    std::string loop_;
};

/// An ext4 filesystem on such a device.
class TestDisk : public TestDevice {
public:
    explicit TestDisk(bool journal = false);
    TestDisk(const TestDisk&) = delete;
    ~TestDisk();

    [[nodiscard]] std::string file() const { return folder_.path + "/file"; }
    /// Fails every access to the first blocks of file(), and only to those.
    void fail() { fail_at(extent_at(file(), 0).fe_physical / 512); }

private:
    ScratchFile folder_;
};

/// Sets the driver's disk_flush parameter while it lives. A driver without one flushes no disk.
class DiskFlush {
public:
    explicit DiskFlush(bool on);
    DiskFlush(const DiskFlush&) = delete;
    ~DiskFlush();

private:
    std::string before_;
};

} // namespace selftest
