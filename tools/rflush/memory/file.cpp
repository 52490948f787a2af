// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "file.hpp"

#include "../common/fail.hpp"
#include "rewrite.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <random>

namespace rflush::detail {
namespace {

struct stat status_of(int fd, const std::string& name) {
    struct stat status{};
    if (fstat(fd, &status) != 0) {
        const int number = errno;
        throw_errno(number, "examine " + name);
    }
    return status;
}

/// A path to the open file, which works even after a rename or an unlink.
std::string path_of(int fd) {
    return fmt::format("/proc/self/fd/{}", fd);
}

/// Has the kernel compare the word, because a load beyond the end of a file raises SIGBUS.
bool word_holds(std::uint32_t* word, std::uint32_t value) noexcept {
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, value) >= 0;
}

} // namespace

std::uint64_t length_of(int fd, const std::string& name) {
    const struct stat status = status_of(fd, name);
    auto length = static_cast<std::uint64_t>(status.st_size);
    if (S_ISBLK(status.st_mode) && ioctl(fd, BLKGETSIZE64, &length) != 0) {
        const int number = errno;
        throw_errno(number, "find the size of " + name);
    }
    return length;
}

ServedFile::ServedFile(int fd, std::string name, std::uint64_t size, bool created)
    : fd_(fd), name_(std::move(name)), size_(size), first_length_(length_of(fd, name_)),
      created_(created && first_length_ == 0), is_device_(is_block_device(fd)) {}

// Check the free space first. A failing allocation would briefly fill the disk for its other users.
void ServedFile::allocate(std::uint64_t start) const {
    if (start >= size_) {
        return;
    }
    struct statvfs system{};
    const bool hopeless = size_ > first_length_ && fstatvfs(fd_, &system) == 0 &&
                          system.f_blocks != 0 &&
                          size_ - first_length_ > system.f_bfree * system.f_frsize;
    const int number = hopeless ? ENOSPC
                                : posix_fallocate(fd_, static_cast<off_t>(start),
                                                  static_cast<off_t>(size_ - start));
    if (number == ENOSPC) {
        fail(std::make_error_code(std::errc::no_space_on_device),
             "cannot give {} {} bytes: no space is left on its filesystem; free some, or ask for "
             "fewer",
             name_, size_);
    }
    if (number != 0) {
        throw_errno(number, fmt::format("give {} {} bytes", name_, size_));
    }
}

void ServedFile::restore() const noexcept {
    std::error_code ignored;
    if (size_ > first_length_) {
        std::filesystem::resize_file(path_of(fd_), first_length_, ignored);
    }
    if (created_) {
        std::filesystem::remove(std::filesystem::canonical(name_, ignored), ignored);
    }
}

void ServedFile::settle() {
    is_settled_ = true;
    if (fsync(fd_) != 0) {
        const int number = errno;
        throw_errno(number, "sync " + name_);
    }
    if (is_device_) {
        return;
    }
    std::error_code problem;
    const std::string parent = std::filesystem::canonical(name_, problem).parent_path();
    if (problem) {
        throw_errno(problem.value(), "find the directory of " + name_);
    }
    const Fd directory(open(parent.c_str(), O_RDONLY | O_CLOEXEC), "open", parent);
    if (fsync(directory.get()) != 0) {
        const int number = errno;
        throw_errno(number, "sync the directory of " + name_);
    }
}

void ServedFile::guard() {
    // A failed write-back leaves its pages cached and clean. Clients would read them, and a flush
    // would find nothing to write, although the disk never got them. So drop the cached pages.
    // Pages that another process has mapped cannot be dropped, so they are written again.
    posix_fadvise(fd_, 0, 0, POSIX_FADV_DONTNEED);
    if (dirty_cached_pages(fd_, size_, name_)) {
        settle();
    }
    // The kernel reports such a failure once to each open file. Any msync() of the mapping, such as
    // the application's own, consumes the report on `fd_`. So open the file a second time, only to
    // check for errors.
    witness_ = Fd(open(path_of(fd_).c_str(), O_RDONLY | O_CLOEXEC), "reopen", name_);
    if (!is_device_) {
        plant_canary();
    }
}

// A file that is truncated and grows again, as when cp overwrites it, has its old length. But
// truncation also discards private copies of the pages that it cuts off, so keep a private copy of
// the last page as a canary.
void ServedFile::plant_canary() {
    const auto page = static_cast<std::uint64_t>(getpagesize());
    void* copy = mmap(nullptr, sizeof(canary_value_), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd_,
                      static_cast<off_t>((size_ - 1) / page * page));
    if (copy == MAP_FAILED) {
        const int number = errno;
        throw_errno(number, "map the end of " + name_);
    }
    canary_.reset(static_cast<std::uint32_t*>(copy));
    if (!make_writable(copy)) {
        canary_.reset();
        return;
    }
    *canary_ = canary_value_ = std::random_device{}() | 1;
}

std::optional<Loss> ServedFile::inspect() const {
    if (is_device_) { // a block device survives the removal of its node
        if (length_of(fd_, name_) >= size_) {
            return std::nullopt;
        }
        return Loss{Status::truncated,
                    error(std::make_error_code(std::errc::io_error),
                          "{} was removed or truncated while it was served; restore it, and "
                          "restart the server",
                          name_)};
    }
    const struct stat status = status_of(fd_, name_);
    if (is_settled_ && status.st_nlink == 0) {
        return Loss{Status::deleted,
                    error(std::make_error_code(std::errc::no_such_file_or_directory),
                          "{} was deleted while it was served; until the server ends, its contents "
                          "can be copied from /proc/{}/fd/{}",
                          name_, getpid(), fd_)};
    }
    if (std::cmp_less(status.st_size, size_) ||
        (canary_ && !word_holds(canary_.get(), canary_value_))) {
        return Loss{Status::truncated,
                    error(std::make_error_code(std::errc::io_error),
                          "{} was truncated while it was served, and has lost data; restore it, "
                          "and restart the server",
                          name_)};
    }
    return std::nullopt;
}

// The error is the whole file's, whichever range is named.
int ServedFile::write_back_error() const noexcept {
    const bool failed = witness_.get() >= 0 &&
                        sync_file_range(witness_.get(), 0, 1, SYNC_FILE_RANGE_WAIT_BEFORE) != 0;
    return failed && errno != ENOSYS ? errno : 0;
}

bool ServedFile::lacks_space() const noexcept {
    // Filesystems refuse to fill a hole while they still count a few blocks as free.
    constexpr std::uint64_t slack = std::uint64_t{2} << 20;
    struct stat status{};
    struct statfs system{};
    if (is_device_ || fstat(fd_, &status) != 0 || fstatfs(fd_, &system) != 0) {
        return false;
    }
    // btrfs never overwrites a block, and XFS does not overwrite one that a reflink shares.
    const bool may_allocate = status.st_blocks * S_BLKSIZE < status.st_size ||
                              system.f_type == BTRFS_SUPER_MAGIC ||
                              system.f_type == XFS_SUPER_MAGIC;
    return may_allocate && system.f_blocks != 0 &&
           system.f_bavail * static_cast<std::uint64_t>(system.f_frsize) < slack;
}

Error ServedFile::no_space() const {
    return error(std::make_error_code(std::errc::no_space_on_device),
                 "cannot write to {}: no space is left on its filesystem; free some", name_);
}

Fd ServedFile::watch_changes() const {
    const int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0) {
        return {};
    }
    Fd changes(fd, "watch");
    if (inotify_add_watch(fd, path_of(fd_).c_str(), IN_ATTRIB | IN_MODIFY) < 0) {
        return {};
    }
    return changes;
}

} // namespace rflush::detail
