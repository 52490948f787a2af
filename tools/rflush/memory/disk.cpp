// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk.hpp"

#include "../common/fail.hpp"
#include "../common/system.hpp"
#include "pmem.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <linux/btrfs.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace rflush::detail {
namespace {

namespace fs = std::filesystem;

/// Filesystems whose devices this kernel does not show. Their fsync is taken at its word.
constexpr auto trusted_filesystems = std::to_array<std::uint32_t>({
    NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, V9FS_MAGIC,
    FUSE_SUPER_MAGIC,
    0x2fc12fc1, // ZFS
    0xca451a4e, // bcachefs
    0x0bd00bd0, // Lustre
    0x47504653, // GPFS
    0x24051905, // UBIFS
});

/// Likewise block devices without hardware of their own, by the start of their names.
constexpr auto trusted_virtual_disks =
    std::to_array<std::string_view>({"nbd", "rbd", "drbd", "rnbd", "ublkb", "zd"});

Disk refuse_disk(std::string_view why) {
    return {fmt::format("{}; use a file on a disk or a device-DAX node on an NVDIMM", why)};
}

struct statfs filesystem_of(int fd) {
    struct statfs system{};
    if (fstatfs(fd, &system) != 0) {
        throw_errno(errno, "examine a filesystem");
    }
    return system;
}

/// The options of the filesystem that holds the file, with the kernel's octal escapes undone.
std::vector<std::string> mount_options(int fd) {
    struct statx status{};
    statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
    std::ifstream mounts("/proc/self/mountinfo");
    std::string line;
    while (std::getline(mounts, line) && !line.starts_with(fmt::format("{} ", status.stx_mnt_id))) {
    }
    std::vector<std::string> options;
    std::istringstream list(line.substr(line.rfind(' ') + 1));
    for (std::string option; std::getline(list, option, ',');) {
        for (std::size_t at = 0; (at = option.find('\\', at)) != std::string::npos; ++at) {
            const long code = std::strtol(option.substr(at + 1, 3).c_str(), nullptr, 8);
            option.replace(at, 4, 1, static_cast<char>(code));
        }
        options.push_back(option);
    }
    return options;
}

/// Nothing if the path is out of this process's reach.
std::optional<Fd> open_to_examine(const std::string& path) {
    int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    fd = fd >= 0 ? fd : open(path.c_str(), O_PATH | O_CLOEXEC);
    return fd >= 0 ? std::optional(Fd(fd, "open")) : std::nullopt;
}

Disk judge_block_device(const fs::path& link);

/// Judges each block device that the folder links to. Nothing if there are none.
std::optional<Disk> judge_members(const fs::path& folder) {
    std::optional<Disk> verdict;
    std::error_code absent;
    for (const fs::directory_entry& member : fs::directory_iterator(folder, absent)) {
        if (!verdict || verdict->why_not_durable.empty()) {
            verdict = judge_block_device(member.path());
        }
    }
    return verdict;
}

Disk judge_block_device(const fs::path& link) {
    std::error_code problem;
    fs::path device = fs::canonical(link, problem);
    if (problem) {
        return refuse_disk(fmt::format("its disk is unknown, since {} is missing", link.string()));
    }
    if (fs::exists(device / "partition", problem)) {
        device = device.parent_path();
    }
    const std::string name = device.filename();
    if (const auto medium = medium_of_disk(device)) {
        // A filesystem asks virtio-pmem's host to flush, as it would ask a disk.
        return {medium == Medium::virtio ? "" : why_not_durable(*medium),
                medium == Medium::unarmed};
    }
    if (const auto stacked = judge_members(device / "slaves")) {
        return *stacked;
    }
    if (const std::string file = first_line(device / "loop/backing_file"); !file.empty()) {
        const auto backing = open_to_examine(file);
        return backing ? disk_of(backing->get())
                       : refuse_disk(fmt::format("it is on {}, whose file {} cannot be examined",
                                                 name, file));
    }
    const auto is_called = [&](std::string_view start) { return name.starts_with(start); };
    if (is_called("zram") || is_called("ram") ||
        device.string().starts_with("/sys/devices/pseudo_")) {
        return refuse_disk(fmt::format("it is on {}, which is ordinary RAM", name));
    }
    if (device.parent_path() == "/sys/devices/virtual/block" &&
        std::ranges::none_of(trusted_virtual_disks, is_called)) {
        return refuse_disk(fmt::format("it is on {}, which has no known disk beneath it", name));
    }
    return {};
}

Disk judge_device_number(dev_t number) {
    return judge_block_device(fmt::format("/sys/dev/block/{}:{}", major(number), minor(number)));
}

Disk judge_overlay(int fd) {
    const std::vector<std::string> options = mount_options(fd);
    for (const std::string& option : options) {
        if (option == "volatile" || option == "fsync=volatile") {
            return refuse_disk("it is on a volatile overlay, which ignores every sync");
        }
    }
    for (const std::string& option : options) {
        if (option.starts_with("upperdir=/")) {
            // In a container the path may lead nowhere, or to some other filesystem.
            const auto upper = open_to_examine(option.substr(option.find('/')));
            if (upper && filesystem_of(upper->get()).f_type != OVERLAYFS_SUPER_MAGIC &&
                filesystem_of(upper->get()).f_blocks == filesystem_of(fd).f_blocks) {
                return disk_of(upper->get());
            }
        }
    }
    // The overlay passes this question down, and only a filesystem on blocks can answer it.
    fiemap extents{};
    extents.fm_length = 1;
    return ioctl(fd, FS_IOC_FIEMAP, &extents) == 0
               ? Disk{}
               : refuse_disk("it is on an overlay whose upper layer is not on a disk");
}

Disk judge_btrfs(int fd) {
    btrfs_ioctl_fs_info_args info{};
    ioctl(fd, BTRFS_IOC_FS_INFO, &info);
    std::string id = fmt::format("{:02x}", fmt::join(info.fsid, ""));
    for (const std::size_t dash : {8, 13, 18, 23}) {
        id.insert(dash, "-");
    }
    return judge_members("/sys/fs/btrfs/" + id + "/devices")
        .value_or(refuse_disk("it is on a btrfs whose devices cannot be examined"));
}

} // namespace

bool is_ram_file(int fd) {
    if (is_block_device(fd)) {
        return false; // only its node is in RAM
    }
    const auto type = static_cast<std::uint32_t>(filesystem_of(fd).f_type);
    return type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC;
}

Disk disk_of(int fd) {
    struct stat status{};
    if (fstat(fd, &status) == 0 && S_ISBLK(status.st_mode)) {
        return judge_device_number(status.st_rdev);
    }
    if (is_ram_file(fd)) {
        return {why_not_durable(Medium::volatile_ram)};
    }
    const auto type = static_cast<std::uint32_t>(filesystem_of(fd).f_type);
    if (type == OVERLAYFS_SUPER_MAGIC) {
        return judge_overlay(fd);
    }
    if (type == BTRFS_SUPER_MAGIC) {
        return judge_btrfs(fd);
    }
    if (major(status.st_dev) != 0) {
        return judge_device_number(status.st_dev);
    }
    if (std::ranges::count(trusted_filesystems, type) == 0) {
        return refuse_disk(
            fmt::format("its filesystem (type {:#x}) has no known disk beneath it", type));
    }
    return {};
}

} // namespace rflush::detail
