// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "output_file.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/verbs.hpp>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

namespace rflush::client {

std::unique_lock<std::mutex> OutputFile::hold() {
    std::unique_lock lock(mutex_);
    if (abandoned_) {
        lock.unlock();
        program::yield_to_interrupt();
    }
    return lock;
}

bool OutputFile::open_beside(unsigned int mode) {
    constexpr std::string_view suffix = ".partial";
    std::filesystem::path target = path_;
    std::error_code not_a_link;
    for (std::filesystem::path next; !(next = read_symlink(target, not_a_link)).empty();) {
        target = target.parent_path() / next;
    }
    target_ = target;
    partial_ = target.replace_filename(fmt::format("rflush-XXXXXX{}", suffix));
    const int fd = mkostemps(partial_.data(), suffix.size(), O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    file_ = detail::Fd(fd, "create", path_);
    way_ = Way::beside;
    fchmod(fd, mode);
    return true;
}

void OutputFile::create_beside() {
    const mode_t mask = umask(0);
    umask(mask);
    if (!open_beside(DEFFILEMODE & ~mask)) {
        const int number = errno;
        throw_errno(number, "create " + path_);
    }
}

void OutputFile::open_new() {
    const auto lock = hold();
    if (struct stat status{}; lstat(path_.c_str(), &status) == 0) {
        detail::fail(std::make_error_code(std::errc::file_exists),
                     "cannot create {}: it exists; give a new name", path_);
    }
    must_be_new_ = true;
    create_beside();
    struct statfs filesystem{};
    verbs::check(fstatfs(file_.get(), &filesystem), "examine the output");
    if (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC) {
        detail::fail(Errc::not_persistent,
                     "cannot make {} durable: its filesystem is in RAM; give a path on a disk",
                     path_);
    }
}

void OutputFile::open() {
    // Opening a FIFO waits for its reader, so it is done before abandon() is kept out.
    const int fd = path_ == "-" ? dup(STDOUT_FILENO) : ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    const bool absent = fd < 0 && errno == ENOENT;
    detail::Fd existing = absent ? detail::Fd() : detail::Fd(fd, "create", path_);
    const auto lock = hold();
    if (absent) {
        create_beside();
        return;
    }
    struct statx status{};
    verbs::check(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &status), "examine the output");
    if (path_ == "-" || !S_ISREG(status.stx_mode)) {
        file_ = std::move(existing);
        way_ = Way::stream;
        return;
    }
    if (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        detail::fail(std::make_error_code(std::errc::device_or_resource_busy),
                     "cannot write {}: it is locked, as by a server; give another file", path_);
    }
    // A new file would lose the other links, the owner or the mount, or miss /dev/stdout's reader.
    const bool replaceable = status.stx_nlink == 1 && status.stx_uid == geteuid() &&
                             (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
                             !path_.starts_with("/dev/std") && !path_.starts_with("/dev/fd/") &&
                             !path_.starts_with("/proc/");
    if (replaceable && open_beside(status.stx_mode & ACCESSPERMS)) {
        std::ignore = fchown(file_.get(), status.stx_uid, status.stx_gid);
        return;
    }
    file_ = std::move(existing);
    way_ = Way::in_place;
    verbs::check(ftruncate(fd, 0), "empty the output");
}

void OutputFile::write(Bytes data) {
    auto lock = hold();
    if (way_ == Way::stream) {
        lock.unlock(); // its reader may stall
    }
    detail::write_fully(file_.get(), data, path_);
}

// FAT has no hard links, and NFS has no RENAME_NOREPLACE. Either call refuses a name that exists.
void OutputFile::finish_new() {
    const auto folder = std::filesystem::path(target_).replace_filename(".");
    const detail::Fd directory(::open(folder.c_str(), O_RDONLY | O_CLOEXEC), "open",
                               folder.native());
    const char* const from = partial_.c_str();
    const char* const to = target_.c_str();
    if (fsync(file_.get()) != 0 ||
        (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) != 0 &&
         (errno != EINVAL || link(from, to) != 0 || unlink(from) != 0)) ||
        fsync(directory.get()) != 0) {
        const int number = errno;
        throw_errno(number, "write " + path_);
    }
}

void OutputFile::finish() {
    const auto lock = hold();
    if (must_be_new_) {
        finish_new();
    } else if (way_ == Way::beside &&
               (fsync(file_.get()) != 0 || rename(partial_.c_str(), target_.c_str()) != 0)) {
        const int number = errno;
        throw_errno(number, "write " + path_);
    }
    way_ = Way::finished;
}

std::string OutputFile::abandon() {
    const std::scoped_lock lock(mutex_);
    abandoned_ = true;
    switch (way_) {
    case Way::stream:
        return "the output is incomplete";
    case Way::in_place:
        return path_ + (ftruncate(file_.get(), 0) == 0 ? " is left empty" : " is incomplete");
    case Way::finished:
        return path_ + " is complete";
    case Way::beside:
        unlink(partial_.c_str());
        break;
    case Way::unopened:
        break;
    }
    return "nothing was written to " + path_;
}

} // namespace rflush::client
