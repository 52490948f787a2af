// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "copy.hpp"

#include "../common/fail.hpp"
#include "../common/system.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace rflush::detail {
namespace {

constexpr std::uint64_t block_size = 4 << 10;
/// Shorter ranges are written without a comparison: they have most likely changed, and reading them
/// might wait for the disk.
constexpr std::uint64_t worth_comparing = 64 << 10;
constexpr std::uint64_t read_size = 256 << 10;

void write_part(int fd, Bytes copy, std::uint64_t start, std::uint64_t end,
                const std::string& name) {
    if (start == end) {
        return;
    }
    if (lseek(fd, static_cast<off_t>(start), SEEK_SET) < 0) {
        const int number = errno;
        throw_errno(number, "seek in " + name);
    }
    write_fully(fd, copy.subspan(start, end - start), name);
}

} // namespace

// No page table shows what a device writes to pinned memory, so only a comparison can tell.
void write_from_copy(int fd, Bytes copy, Range range, const std::string& name) {
    const std::uint64_t end = range.offset + range.length;
    if (range.length <= worth_comparing) {
        write_part(fd, copy, range.offset, end, name);
        return;
    }
    std::vector<std::byte> stored(read_size);
    std::uint64_t changed_from = range.offset;
    for (std::uint64_t at = range.offset; at < end;) {
        const std::uint64_t start = at;
        const std::uint64_t stop = std::min(end, start - start % block_size + read_size);
        // Blocks that cannot be read count as changed. Writing them may even repair them.
        const ssize_t known = pread(fd, stored.data(), stop - start, static_cast<off_t>(start));
        while (at < stop) {
            const std::uint64_t next = std::min(stop, at - at % block_size + block_size);
            if (std::cmp_less_equal(next - start, known) &&
                std::memcmp(&copy[at], &stored[at - start], next - at) == 0) {
                write_part(fd, copy, changed_from, at, name);
                changed_from = next;
            }
            at = next;
        }
    }
    write_part(fd, copy, changed_from, end, name);
}

} // namespace rflush::detail
