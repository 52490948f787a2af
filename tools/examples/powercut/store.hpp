// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A tiny durable record store: its layout, and what its programs share.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

namespace store {

constexpr std::size_t cache_line = 64;
constexpr std::uint32_t capacity = 16;
/// Device DAX maps nothing smaller.
constexpr std::size_t file_size = std::size_t{2} << 20;

struct Record {
    std::uint64_t number;
    std::array<char, 120> text;

    bool operator==(const Record&) const = default;
};

/// Says which records count. It is one aligned word, so a power cut cannot tear it.
struct Commit {
    std::uint32_t count;
    std::uint32_t checksum;
};

/// What the bug "wide-commit" uses in its place.
struct WideCommit {
    std::uint64_t count;
    std::uint64_t checksum;
};

struct Layout {
    alignas(cache_line) Commit commit;
    alignas(cache_line) WideCommit wide_commit;
    alignas(cache_line) std::array<Record, capacity> records;
};

/// Records are numbered from 1, and the number decides the text, so a check knows what to expect.
inline Record make_record(std::uint64_t number) {
    Record record{.number = number, .text = {}};
    record.text.fill(static_cast<char>('a' + number));
    return record;
}

/// FNV-1a; 0 for no records, as in an erased store.
inline std::uint32_t checksum_of(std::span<const Record> records) {
    std::uint32_t sum = 2166136261;
    for (const std::byte byte : std::as_bytes(records)) {
        sum = (sum ^ std::to_integer<std::uint32_t>(byte)) * 16777619;
    }
    return records.empty() ? 0 : sum;
}

/// Ends the program, with errno's reason, unless `done`.
inline void must(bool done, const char* what) {
    if (!done) {
        std::fprintf(stderr, "cannot %s: %s\n", what, std::strerror(errno));
        std::exit(2);
    }
}

struct Mapping {
    Layout* layout;
    bool is_file; ///< or else a device-DAX node
};

/// The mapping lasts until the program ends.
inline Mapping map(const char* path, int open_flags = 0) {
    const int fd = open(path, O_RDWR | O_CLOEXEC | open_flags, 0600);
    struct stat status{};
    must(fd >= 0 && fstat(fd, &status) == 0, "open the store");
    const bool is_file = S_ISREG(status.st_mode);
    if (is_file) {
        errno = posix_fallocate(fd, 0, file_size);
        must(errno == 0, "make room for the store");
    }
    void* memory = mmap(nullptr, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    must(memory != MAP_FAILED, "map the store");
    return {static_cast<Layout*>(memory), is_file};
}

} // namespace store
