// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/bytes.hpp"
#include "store.hpp"

#include <rflush/log.hpp>

#include <vector>

/// The log's stored format. Documentation/rflush-log.md describes it.
namespace rflush::detail {

inline constexpr std::uint64_t log_magic = 0x474c4853554c4652;      // "RFLUSHLG"
inline constexpr std::uint64_t creating_magic = 0x2e2e4853554c4652; // "RFLUSH.."
inline constexpr std::uint32_t log_version = 1;

/// Each mutable part has a cache line to itself.
inline constexpr std::uint64_t magic_offset = 0;
inline constexpr std::uint64_t identity_offset = 8;
inline constexpr std::uint64_t claim_offset = 64;
inline constexpr std::uint64_t commit_offset = 128;
inline constexpr std::array<std::uint64_t, 2> slot_offsets{192, 256};
inline constexpr std::uint64_t header_size = 320;
inline constexpr std::uint64_t ring_offset = 4096;

/// A region is blank if this much of it is zero: filesystems and partition tables start within it.
inline constexpr std::uint64_t blank_size = std::uint64_t{1} << 20;
inline constexpr std::uint64_t record_limit = std::uint64_t{1} << 30;

struct Identity {
    Le32 version;
    Le32 checksum;
    Le64 id;
    Le64 capacity;
};

struct Slot {
    Le64 epoch;
    Le64 head_position;
    Le64 head_sequence;
    Le32 checksum;
};

struct RecordHeader {
    Le32 checksum; ///< of the rest of the record, padding included
    Le32 length;
    Le64 sequence;
    Le64 epoch;
};

/// A record's place. Positions only grow, and are the same on all replicas.
struct Place {
    std::uint64_t position = 0;
    Sequence sequence = 1;

    bool operator==(const Place&) const = default;
};

/// What one commit word vouches for.
struct State {
    std::uint64_t epoch = 0; ///< of the last writer that brought this replica wholly up to date
    Place head;
    std::uint64_t tail = 0;

    bool operator==(const State&) const = default;
};

struct LogHeader {
    std::uint64_t magic = 0;
    std::uint64_t claim = 0; ///< the highest epoch that has taken the region over
    std::uint64_t id = 0;
    std::uint64_t capacity = 0;
    std::size_t slot = 0;
    State state;

    [[nodiscard]] bool is_blank() const noexcept { return magic != log_magic; }
};

/// Reads the header of a log or of a blank region, and throws on anything else.
LogHeader read_header(Source& source);
/// The same, but throws on a blank region too.
LogHeader read_log_header(Source& source);

/// Whether no record was replaced between two readings of a header. Some may have been trimmed.
bool same_history(const LogHeader& before, const LogHeader& after) noexcept;
/// Whether none was trimmed either, so that all which `before` vouches for stayed in place.
bool only_grew(const LogHeader& before, const LogHeader& after) noexcept;

std::uint32_t crc32c(Bytes bytes, std::uint32_t earlier = 0) noexcept;

Identity encode_identity(const LogHeader& header) noexcept;
Slot encode_slot(const State& state) noexcept;
Word encode_commit(const LogHeader& header) noexcept;

constexpr std::uint64_t record_size(std::uint64_t length) noexcept {
    return sizeof(RecordHeader) + ((length + 7) & ~std::uint64_t{7});
}

/// What these records take in the ring. Throws if one is too long.
std::uint64_t space_for(std::span<const Bytes> records);
void encode_record(const Record& record, std::vector<std::byte>& out);
bool is_intact(Bytes record) noexcept;

/// Where the ring has `length` bytes from `position`: up to its end, and then from its start.
std::array<Range, 2> ring_ranges(std::uint64_t capacity, std::uint64_t position,
                                 std::uint64_t length) noexcept;
void read_ring(Source& source, std::uint64_t capacity, std::uint64_t position, MutableBytes data);

[[noreturn]] void throw_damaged(const Source& source, std::string_view what);

} // namespace rflush::detail
