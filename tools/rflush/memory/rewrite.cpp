// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rewrite.hpp"

#include "../common/fail.hpp"
#include "../common/system.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

namespace rflush::detail {
namespace {

/// The most that one call writes or examines.
constexpr std::uint64_t step = std::uint64_t{4} << 20;

std::uint64_t page_below(std::uint64_t offset) {
    return offset - offset % static_cast<std::uint64_t>(getpagesize());
}

bool is_dax(int fd) {
    struct statx status{};
    return statx(fd, "", AT_EMPTY_PATH, STATX_TYPE, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_DAX) != 0;
}

/// An overlay counts, since its lower filesystem is unknown. A DAX file has no cached pages.
bool may_be_cached_by_ext4(int fd) {
    struct statfs system{};
    struct stat status{};
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC) &&
           fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !is_dax(fd);
}

/// Zeroes whole pages that hold no data yet, by direct I/O. Does nothing if the file does not
/// support that.
void write_zeros(int fd, std::uint64_t start, std::uint64_t end, const std::string& name) {
    const int reopened =
        open(fmt::format("/proc/self/fd/{}", fd).c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC);
    if (reopened < 0) {
        return;
    }
    const Fd direct(reopened, "reopen", name);
    const Pages zeros(step);
    while (start < end) {
        const ssize_t count = pwrite(direct.get(), zeros.bytes().data(),
                                     std::min(step, end - start), static_cast<off_t>(start));
        const int number = count < 0 ? errno : 0;
        if (count == 0 || number == EINVAL) {
            return;
        }
        if (number != 0 && number != EINTR) {
            throw_errno(number, "write zeros to " + name);
        }
        start += static_cast<std::uint64_t>(std::max<ssize_t>(count, 0));
    }
}

/// Dirties the pages without storing to them, so that another process's writes are never undone.
void populate(MutableBytes pages, const std::string& name) {
    const int number = madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) != 0 ? errno : 0;
    if (number != 0 && number != EINVAL) { // EINVAL comes from Linux before 5.14
        throw_errno(number == EFAULT ? EIO : number, "rewrite part of " + name);
    }
}

/// True also if the kernel cannot tell, as before Linux 6.5.
bool may_have_cached_pages(int fd, std::uint64_t size) {
    constexpr long cachestat = 451;
    const std::array<std::uint64_t, 2> range{0, size};
    std::array<std::uint64_t, 5> pages{};
    return syscall(cachestat, fd, range.data(), pages.data(), 0) != 0 || pages[0] != 0;
}

} // namespace

void write_unwritten_extents(int fd, std::uint64_t fresh, std::uint64_t size,
                             const std::string& name) {
    if (!may_be_cached_by_ext4(fd)) {
        return;
    }
    const std::uint64_t first_whole_page = page_below(fresh + getpagesize() - 1);
    if (first_whole_page < page_below(size)) {
        write_zeros(fd, first_whole_page, page_below(size), name);
    }

    const Pages mapping(size, fd);
    constexpr std::uint32_t batch = 64;
    alignas(fiemap) std::array<std::byte, sizeof(fiemap) + batch * sizeof(fiemap_extent)> room{};
    auto* map = reinterpret_cast<fiemap*>(room.data());
    for (std::uint64_t next = 0; next < size;) {
        map->fm_start = next;
        map->fm_length = size - next;
        map->fm_flags = 0;
        map->fm_extent_count = batch;
        if (ioctl(fd, FS_IOC_FIEMAP, map) != 0) {
            const int number = errno;
            if (number == EOPNOTSUPP || number == ENOTTY) {
                return;
            }
            throw_errno(number, "list the extents of " + name);
        }
        if (map->fm_mapped_extents == 0) {
            return;
        }
        for (const fiemap_extent& extent : std::span(&map->fm_extents[0], map->fm_mapped_extents)) {
            next = extent.fe_logical + extent.fe_length;
            if ((extent.fe_flags & FIEMAP_EXTENT_UNWRITTEN) != 0) {
                const std::uint64_t start = page_below(extent.fe_logical);
                populate(mapping.bytes().subspan(start, std::min(next, size) - start), name);
            }
        }
    }
}

bool dirty_cached_pages(int fd, std::uint64_t size, const std::string& name) {
    // On a DAX file that has been mapped, cachestat() crashes Linux 6.12: it takes the mapping's
    // entries for those of evicted pages.
    if (is_dax(fd) || !may_have_cached_pages(fd, size)) {
        return false;
    }
    const auto page = static_cast<std::uint64_t>(getpagesize());
    Pages mapping;
    try {
        mapping = Pages(size, fd);
    } catch (const Error&) {
        return false; // then no other process has mapped it either
    }
    madvise(mapping.bytes().data(), size, MADV_RANDOM); // or read-ahead would cache more
    std::vector<unsigned char> cached(step / page);
    bool found = false;
    for (std::uint64_t start = 0; start < size; start += step) {
        const std::uint64_t length = std::min(step, size - start);
        if (mincore(&mapping.bytes()[start], length, cached.data()) != 0) {
            return found; // a sandbox forbids the call
        }
        for (std::uint64_t at = 0; at < length; at += page) {
            if ((cached[at / page] & 1) != 0) {
                populate(mapping.bytes().subspan(start + at, 1), name);
                found = true;
            }
        }
    }
    return found;
}

} // namespace rflush::detail
