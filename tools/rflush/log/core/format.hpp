// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../../common/bytes.hpp"

#include <rflush/log.hpp>

#include <vector>

/// The log's stored header and records. Documentation/storage/rflush-log.md describes the format.
namespace rflush::detail {

inline constexpr std::uint64_t log_magic = 0x474c4853554c4652;      // "RFLUSHLG"
inline constexpr std::uint64_t creating_magic = 0x2e2e4853554c4652; // "RFLUSH.."
inline constexpr std::uint32_t log_version = 2;

inline constexpr std::uint64_t magic_offset = 0;
inline constexpr std::uint64_t identity_offset = 8;
inline constexpr std::uint64_t replica_id_offset = 32;
inline constexpr std::uint64_t lineage_word_offset = 40;
inline constexpr std::uint64_t claim_offset = 64;
inline constexpr std::uint64_t commit_offset = 128;
inline constexpr std::array<std::uint64_t, 2> slot_offsets{192, 256};
inline constexpr std::uint64_t header_size = 320;
inline constexpr std::uint64_t ring_offset = 4096;

/// A region is blank if this much of it is zero: filesystems and partition tables start within it.
inline constexpr std::uint64_t blank_size = std::uint64_t{1} << 20;
inline constexpr std::uint64_t record_limit = std::uint64_t{1} << 30;

/// A random number that a replica keeps until it is erased. Format 1 has none, which reads as 0.
using ReplicaId = std::uint64_t;

struct Identity {
    Le32 version;
    Le32 checksum; ///< of the rest; in format 1, without the last field
    Le64 log_id;
    Le64 capacity;
    Le64 replica_id;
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

/// What one commit word makes valid: the records from `head` up to the position `tail`.
struct State {
    std::uint64_t epoch = 0; ///< of the last writer that brought this replica wholly up to date
    Place head;
    std::uint64_t tail = 0;

    bool operator==(const State&) const = default;
};

struct LogHeader {
    std::uint64_t magic = 0;
    std::uint32_t version = log_version;
    std::uint64_t claim = 0; ///< the highest epoch that has fenced the region
    std::uint64_t id = 0;    ///< the log's
    ReplicaId replica_id = 0;
    std::uint64_t capacity = 0;
    std::size_t slot = 0;
    State state;

    [[nodiscard]] bool is_blank() const noexcept { return magic != log_magic; }
};

/// Throws if a region of that size is too small for any log. `name` is for errors, here and below.
void check_region_size(std::uint64_t size, std::string_view name);

/// Decodes the first `header_size` bytes of a region. If the magic is 0, the caller has yet to
/// check that the region is blank. Throws on anything but a log or a blank region.
LogHeader decode_header(Bytes bytes, std::uint64_t size, std::string_view name);

Error damage_in(std::string_view name, std::string_view part);
Error damaged_record(std::string_view name, Sequence sequence);
Error not_a_log(std::string_view name);
Error blank_region(std::string_view name);
/// Throws unless the region is blank, or holds the log `id`.
void check_log_id(const LogHeader& header, std::uint64_t id, std::string_view name);

/// Whether no record was replaced between two readings of a header. Some may have been trimmed.
bool same_history(const LogHeader& before, const LogHeader& after) noexcept;
/// Whether none was trimmed either, so that all the records of `before` stayed in place.
bool only_grew(const LogHeader& before, const LogHeader& after) noexcept;

std::uint32_t crc32c(Bytes bytes, std::uint32_t earlier = 0) noexcept;
bool is_all_zero(Bytes bytes) noexcept;

Identity encode_identity(const LogHeader& header) noexcept;
Slot encode_slot(const State& state) noexcept;
Word encode_commit(const LogHeader& header) noexcept;

constexpr std::uint64_t record_size(std::uint64_t length) noexcept {
    return sizeof(RecordHeader) + ((length + 7) & ~std::uint64_t{7});
}

/// What these records take in the ring. Throws if one is too long.
std::uint64_t space_for(std::span<const Bytes> records);
/// Writes the records as the ring holds them, numbered from `first`, into that much room.
void encode_records(std::span<const Bytes> records, Sequence first, std::uint64_t epoch,
                    MutableBytes room) noexcept;
/// The first of some encoded records, which have been checked.
Record decode_record(Bytes records) noexcept;
/// Checks as much of the record at `place` as `bytes` has. Returns how many bytes it takes, as far
/// as they show, or nothing if it is damaged or reaches past the position `tail`.
std::optional<std::uint64_t> checked_size(Bytes bytes, Place place, std::uint64_t tail) noexcept;

/// Throws unless `from` lies between the first record and the one after `last`.
void check_sequence(std::string_view action, Sequence from, Sequence first, Sequence last);

/// The record that was wanted is before the log's head.
class Trimmed : public Error {
public:
    Trimmed(Sequence wanted, Place head);

    Place head;
};

/// Where the ring has `length` bytes from `position`: up to its end, and then from its start.
std::array<Range, 2> ring_ranges(std::uint64_t capacity, std::uint64_t position,
                                 std::uint64_t length) noexcept;

} // namespace rflush::detail
