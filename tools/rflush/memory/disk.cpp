// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk.hpp"

#include "../common/device.hpp"
#include "../common/fail.hpp"
#include "../common/protocol.hpp"
#include "../common/system.hpp"
#include "dm_table.hpp"
#include "refusal.hpp"

extern "C" {
#include <mem/stack.h>
}

#include <fcntl.h>
#include <fmt/ranges.h>
#include <linux/btrfs.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace rflush::detail {
namespace {

namespace fs = std::filesystem;

/// Filesystems whose devices cannot be examined. Their fsync is trusted.
constexpr auto trusted_filesystems = std::to_array<std::uint32_t>({
    NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, V9FS_MAGIC,
    FUSE_SUPER_MAGIC,
    0x2fc12fc1, // ZFS
    0xca451a4e, // bcachefs
    0x0bd00bd0, // Lustre
    0x47504653, // GPFS
    0x24051905, // UBIFS
});

struct statfs filesystem_of(int fd) {
    struct statfs system{};
    if (fstatfs(fd, &system) != 0) {
        throw_errno(errno, "examine a filesystem");
    }
    return system;
}

/// The options of the filesystem that holds the file, with commas between them. Empty if the mount
/// is hidden from this process, as the one around a chroot is.
std::string mount_options(int fd) {
    struct statx status{};
    statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
    std::ifstream mounts("/proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        if (line.starts_with(fmt::format("{} ", status.stx_mnt_id))) {
            return line.substr(line.rfind(' ') + 1);
        }
    }
    return {};
}

/// Each option by itself, with the kernel's octal escapes undone.
std::vector<std::string> split_options(const std::string& text) {
    std::vector<std::string> options;
    std::istringstream list(text);
    for (std::string option; std::getline(list, option, ',');) {
        for (std::size_t at = 0; (at = option.find('\\', at)) != std::string::npos; ++at) {
            const long code = std::strtol(option.substr(at + 1, 3).c_str(), nullptr, 8);
            option.replace(at, 4, 1, static_cast<char>(code));
        }
        options.push_back(option);
    }
    return options;
}

/// Returns nothing if this process cannot open the path.
std::optional<Fd> open_to_examine(const std::string& path) {
    int fd = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    fd = fd >= 0 ? fd : open(path.c_str(), O_PATH | O_CLOEXEC);
    return fd >= 0 ? std::optional(Fd(fd, "open")) : std::nullopt;
}

/// Empty if sysfs does not show the device.
std::string block_device_name(dev_t number) {
    std::error_code absent;
    return fs::canonical(fmt::format("/sys/dev/block/{}:{}", major(number), minor(number)), absent)
        .filename();
}

bool is_file_of_loop(dev_t loop, int fd) {
    const auto node = open_to_examine("/dev/" + block_device_name(loop));
    struct stat device{};
    struct stat file{};
    loop_info64 info{};
    return node && fstat(node->get(), &device) == 0 && device.st_rdev == loop &&
           ioctl(node->get(), LOOP_GET_STATUS64, &info) == 0 && fstat(fd, &file) == 0 &&
           info.lo_device == file.st_dev && info.lo_inode == file.st_ino;
}

/// Supplies the facts that the driver's stack.c needs, and handles the filesystems that only the
/// library can use. No exception may pass through that C code.
class DiskSurvey : rxe_stack {
public:
    DiskSurvey() : rxe_stack{} {
        static constexpr rxe_stack_ops operations{.read = read_file,
                                                  .resolve = resolve_path,
                                                  .list = list_folder,
                                                  .read_table = read_table,
                                                  .add_loop_file = add_loop_file};
        ops = &operations;
        trust_memmap = first_line("/sys/module/rdma_rxe/parameters/trust_memmap") == "Y";
    }

    Disk judge(int fd) {
        Disk disk{.refusal = add_file(fd)};
        if (disk.refusal == RXE_REFUSAL_NONE) {
            disk.refusal = rxe_stack_judge(this);
        }
        disk.why_not_durable =
            reason_.empty() ? explain(disk.refusal, refused_disk != nullptr ? refused_disk : "")
                            : reason_ + "; use a file on a disk or a device-DAX node on an NVDIMM";
        for (unsigned int i = 0; i < disks.count; ++i) {
            disk.devices.emplace_back(disks.names[i]);
            if (!is_redundant[i]) {
                disk.caches.emplace_back(disks.names[i]);
            }
        }
        disk.is_certain = disk.refusal == RXE_REFUSAL_NONE
                              ? !trusted_a_table && !trusted_an_overlay_
                              : disk.refusal != RXE_REFUSAL_UNKNOWN_DISK &&
                                    disk.refusal != RXE_REFUSAL_UNKNOWN_TABLE &&
                                    disk.refusal != RXE_REFUSAL_LOOP_FILE;
        return disk;
    }

private:
    static bool read_file(rxe_stack* stack, const char* name) noexcept {
        const int fd = open(name, O_RDONLY | O_CLOEXEC);
        if (fd < 0) {
            stack->incomplete |= errno != ENOENT && errno != ENOTDIR && errno != EACCES;
            return false;
        }
        const ssize_t length = read(fd, stack->text, sizeof(stack->text) - 1);
        close(fd);
        stack->text[std::max<ssize_t>(length, 0)] = '\0';
        return length >= 0;
    }

    static bool resolve_path(rxe_stack* stack, const char* name) noexcept {
        static_assert(sizeof(stack->text) >= PATH_MAX);
        return realpath(name, stack->text) != nullptr;
    }

    static void list_folder(rxe_stack* stack, const char* name) noexcept {
        std::error_code problem;
        for (fs::directory_iterator entry(name, problem); entry != fs::directory_iterator();
             entry.increment(problem)) {
            const std::string member = entry->path().filename();
            rxe_stack_note_entry(stack, member.c_str(), member.size());
        }
        stack->incomplete |= problem && problem != std::errc::no_such_file_or_directory;
    }

    static char* read_table(rxe_stack* stack, unsigned int major, unsigned int minor) noexcept {
        std::string& table = static_cast<DiskSurvey*>(stack)->table_;
        table = read_dm_table(makedev(major, minor));
        return table.empty() ? nullptr : table.data();
    }

    static rxe_refusal add_loop_file(rxe_stack* stack, unsigned int major, unsigned int minor,
                                     const char* name) noexcept {
        try {
            const auto file = open_to_examine(name);
            return file && is_file_of_loop(makedev(major, minor), file->get())
                       ? static_cast<DiskSurvey*>(stack)->add_file(file->get())
                       : RXE_REFUSAL_LOOP_FILE;
        } catch (const Error&) {
            return RXE_REFUSAL_LOOP_FILE;
        }
    }

    rxe_refusal refuse(rxe_refusal refusal, std::string reason) {
        reason_ = std::move(reason);
        return refusal;
    }

    rxe_refusal add_overlay(int fd) {
        const std::vector<std::string> options = split_options(mount_options(fd));
        for (const std::string& option : options) {
            if (option == "volatile" || option == "fsync=volatile") {
                return refuse(RXE_REFUSAL_NO_BARRIER,
                              "it is on a volatile overlay, which ignores every sync");
            }
        }
        for (const std::string& option : options) {
            if (option.starts_with("upperdir=/")) {
                // In a container the path may lead nowhere, or to some other filesystem.
                const auto upper = open_to_examine(option.substr(option.find('/')));
                if (upper && filesystem_of(upper->get()).f_type != OVERLAYFS_SUPER_MAGIC &&
                    filesystem_of(upper->get()).f_blocks == filesystem_of(fd).f_blocks) {
                    return add_file(upper->get());
                }
            }
        }
        // An overlay passes FIEMAP down, and only a filesystem on a block device supports it.
        fiemap extents{};
        extents.fm_length = 1;
        trusted_an_overlay_ = true;
        return ioctl(fd, FS_IOC_FIEMAP, &extents) == 0
                   ? RXE_REFUSAL_NONE
                   : refuse(RXE_REFUSAL_NO_DISK,
                            "it is on an overlay whose upper layer is not on a disk");
    }

    rxe_refusal add_btrfs(int fd) {
        btrfs_ioctl_fs_info_args info{};
        ioctl(fd, BTRFS_IOC_FS_INFO, &info);
        std::string id = fmt::format("{:02x}", fmt::join(info.fsid, ""));
        for (const std::size_t dash : {8, 13, 18, 23}) {
            id.insert(dash, "-");
        }
        return rxe_stack_add_btrfs(this, id.c_str());
    }

    rxe_refusal add_file(int fd) {
        struct stat status{};
        if (fstat(fd, &status) == 0 && S_ISBLK(status.st_mode)) {
            return rxe_stack_add_disk(this, major(status.st_rdev), minor(status.st_rdev));
        }
        if (is_ram_file(fd)) {
            return RXE_REFUSAL_NO_DISK;
        }
        const auto type = static_cast<std::uint32_t>(filesystem_of(fd).f_type);
        if (type == OVERLAYFS_SUPER_MAGIC) {
            return add_overlay(fd);
        }
        const std::string options = mount_options(fd);
        if (rxe_options_disable_flush(options.c_str())) {
            return RXE_REFUSAL_NO_BARRIER;
        }
        if (std::ranges::count(trusted_filesystems, type) != 0 && major(status.st_dev) == 0) {
            return RXE_REFUSAL_NONE;
        }
        // ext4 shows its options in a second place.
        if (options.empty() && type != EXT4_SUPER_MAGIC) {
            return RXE_REFUSAL_UNKNOWN_DISK;
        }
        if (type == BTRFS_SUPER_MAGIC) {
            return add_btrfs(fd);
        }
        if (major(status.st_dev) == 0) {
            return refuse(
                RXE_REFUSAL_NO_DISK,
                fmt::format("its filesystem (type {:#x}) has no known disk beneath it", type));
        }
        const std::string disk = block_device_name(status.st_dev);
        return disk.empty() ? RXE_REFUSAL_UNKNOWN_DISK
                            : rxe_stack_add_filesystem(this, disk.c_str(), type == EXT4_SUPER_MAGIC,
                                                       options.c_str());
    }

    std::string table_;
    /// The reason for a refusal that has no code in the driver.
    std::string reason_;
    bool trusted_an_overlay_ = false;
};

/// The driver's verdict on the file's medium. Returns nothing if rxe-flush is not loaded, or does
/// not examine such a file.
std::optional<rxe_refusal> ask_driver_about(int fd) {
    int count = 0;
    const verbs::DeviceList list(ibv_get_device_list(&count));
    for (ibv_device* device : std::span(list.get(), list ? static_cast<std::size_t>(count) : 0)) {
        const verbs::Context context(ibv_open_device(device));
        const DeviceLimits limits = context ? query_limits(context.get()) : DeviceLimits{};
        if (!limits.ours || (limits.served & native_persistent) == 0) {
            continue;
        }
        const auto pd =
            verbs::own<verbs::Pd>(ibv_alloc_pd(context.get()), "allocate a protection domain");
        const Pages page(static_cast<std::size_t>(getpagesize()), fd);
        const PersistentRegistration trial = register_persistent(
            pd.get(), page.bytes(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
        // The driver asks for disk_flush=1 only if the medium has passed every other check.
        if (trial.region || trial.refusal == RXE_REFUSAL_NEEDS_DISK_FLUSH) {
            return RXE_REFUSAL_NONE;
        }
        return is_about_medium(trial.refusal) ? std::optional(trial.refusal) : std::nullopt;
    }
    return std::nullopt;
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
    return std::make_unique<DiskSurvey>()->judge(fd);
}

Disk judge_disk(int fd) {
    Disk disk = disk_of(fd);
    if (const auto verdict = disk.is_certain ? std::nullopt : ask_driver_about(fd);
        verdict && verdict != disk.refusal) {
        disk.refusal = *verdict;
        disk.why_not_durable = explain(*verdict);
    }
    return disk;
}

} // namespace rflush::detail
