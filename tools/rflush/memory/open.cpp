// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "open.hpp"

#include "../common/fail.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <fstream>

namespace rflush::detail {
namespace {

namespace fs = std::filesystem;

/// Whether creating the path would leave a file among the device nodes. Filesystems that are
/// mounted below /dev, such as /dev/shm, are meant for files.
bool is_among_devices(fs::path path) {
    std::error_code ignored;
    constexpr int most_links = 40;
    for (int links = 0; links < most_links && fs::is_symlink(path, ignored); ++links) {
        path = path.parent_path() / fs::read_symlink(path, ignored);
    }
    path = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    struct stat folder{};
    struct stat devices{};
    return path.string().starts_with("/dev/") && !path.string().starts_with("/dev/shm/") &&
           (stat(path.parent_path().c_str(), &folder) != 0 || stat("/dev", &devices) != 0 ||
            folder.st_dev == devices.st_dev);
}

/// The folder in sysfs of the block device with that node; empty if it is none.
fs::path sysfs_folder(const std::string& node) {
    struct stat status{};
    if (stat(node.c_str(), &status) != 0 || !S_ISBLK(status.st_mode)) {
        return {};
    }
    std::error_code ignored;
    return fs::canonical(
        fmt::format("/sys/dev/block/{}:{}", major(status.st_rdev), minor(status.st_rdev)), ignored);
}

/// Searches a table such as /proc/mounts for the device, one of its partitions, or its parent disk.
/// Each line starts with a device node. Returns the first two words of the matching line.
std::optional<std::pair<std::string, std::string>> find_user(const char* table,
                                                             const fs::path& device) {
    std::ifstream lines(table);
    for (std::string node, second, rest; std::getline(lines >> node >> second, rest);) {
        const fs::path used = node.starts_with("/dev/") ? sysfs_folder(node) : fs::path();
        if (!used.empty() &&
            (used == device || used.parent_path() == device || used == device.parent_path())) {
            return std::pair(node, second);
        }
    }
    return std::nullopt;
}

std::string why_busy(const std::string& path) {
    const fs::path device = sysfs_folder(path);
    if (const auto mount = find_user("/proc/self/mounts", device)) {
        return fmt::format("{} is mounted on {}; serve a file there, or unmount it", mount->first,
                           mount->second);
    }
    if (const auto swap = find_user("/proc/swaps", device)) {
        return fmt::format("{} is in use as swap; choose another device", swap->first);
    }
    std::error_code absent;
    if (const fs::directory_iterator holder(device / "holders", absent);
        holder != fs::directory_iterator()) {
        return fmt::format("it is part of {}; serve that, or choose another device",
                           holder->path().filename().string());
    }
    return "another server has it, or something else holds it exclusively; stop that one first "
           "(lsblk and fuser show its users)";
}

} // namespace

Opened open_to_map(const std::string& path, Memory::Use use, bool may_create) {
    const bool serve = use == Memory::Use::serve;
    // Without O_CREAT, O_EXCL claims a block device, and means nothing for a file.
    int fd = open(path.c_str(), O_RDWR | O_CLOEXEC | (serve ? O_EXCL : 0));
    const int number = fd < 0 ? errno : 0;
    if (number == EBUSY) {
        fail(std::make_error_code(std::errc::device_or_resource_busy), "cannot map {}: {}", path,
             why_busy(path));
    }
    if (number == ENOENT) {
        const bool is_device = is_among_devices(path);
        if (is_device || !may_create) {
            fail(std::make_error_code(std::errc::no_such_file_or_directory),
                 "cannot open {}: it does not exist; {}", path,
                 is_device ? "rflush-doctor lists the DAX devices, and lsblk the disks"
                           : "give a size to create it");
        }
        fd = open(path.c_str(), O_RDWR | O_CLOEXEC | O_CREAT, S_IRUSR | S_IWUSR);
    }
    Opened opened{Fd(fd, "open", path), number == ENOENT};
    // Only one server may have the file: two could not fence each other's writers, nor see each
    // other's copy. A block device is not locked, since O_EXCL has claimed it, and udev briefly
    // locks a device whenever it probes one.
    if (serve && !is_block_device(fd) && flock(fd, LOCK_EX | LOCK_NB) != 0 &&
        errno == EWOULDBLOCK) {
        fail(std::make_error_code(std::errc::device_or_resource_busy),
             "cannot map {}: another server has it; stop that one first", path);
    }
    return opened;
}

} // namespace rflush::detail
