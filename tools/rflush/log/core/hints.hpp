// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "record_index.hpp"

/// The commit index and the sparse index that a writer leaves in each replica's header. Both speak
/// only of acknowledged records, so they stay true, and may be late or lost.
namespace rflush::detail {

inline constexpr std::uint64_t commit_index_offset = header_size;
inline constexpr std::uint64_t sparse_index_offset = 384;
inline constexpr std::uint64_t hints_end = 900;

/// The records before `end` are acknowledged. A replica has them if its state's epoch is at least
/// `epoch`, and its records reach that far.
struct CommitIndex {
    std::uint64_t epoch = 0;
    Place end;
};

struct StoredPlace {
    Le64 position;
    Le64 sequence;
};

struct StoredCommitIndex {
    Le64 epoch;
    StoredPlace end;
    Le32 unused;   ///< in format 1, the checksum of the log's name
    Le32 checksum; ///< of the log's identity, and then all the above
};

struct StoredSparseIndex {
    std::array<StoredPlace, 32> places;
    Le32 checksum; ///< likewise
};

/// The checksum of a stored struct's fields before its own, which starts from the log's identity.
template <class Stored>
std::uint32_t checksum_for(std::uint64_t log_id, const Stored& stored) noexcept {
    return crc32c(bytes_of(stored).first(offsetof(Stored, checksum)),
                  crc32c(bytes_of(Le64(log_id))));
}

StoredCommitIndex encode_commit_index(std::uint64_t log_id, const CommitIndex& index) noexcept;
StoredSparseIndex encode_sparse_index(std::uint64_t log_id, const RecordIndex& index, Place end);

/// Nothing if there is none, or it is being written.
std::optional<CommitIndex> decode_commit_index(Bytes stored, std::uint64_t log_id);

/// The places that both hints name, oldest first, as far as the replica has records. `start` is the
/// region's first `hints_end` bytes.
std::vector<Place> hinted_places(Bytes start, const LogHeader& header);

} // namespace rflush::detail
