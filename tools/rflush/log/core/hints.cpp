// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "hints.hpp"

namespace rflush::detail {

static_assert(commit_index_offset + sizeof(StoredCommitIndex) <= sparse_index_offset);
static_assert(sparse_index_offset + sizeof(StoredSparseIndex) == hints_end);

StoredCommitIndex encode_commit_index(std::uint64_t log_id, const CommitIndex& index) noexcept {
    StoredCommitIndex stored{index.epoch, {index.end.position, index.end.sequence}, 0, 0};
    stored.checksum = checksum_for(log_id, stored);
    return stored;
}

// Entry i stands at the last multiple but one of spacing * 2^i. When it moves on, entry i + 1 takes
// its place or needs none. So a writer that has inherited only these entries can keep them all up.
StoredSparseIndex encode_sparse_index(std::uint64_t log_id, const RecordIndex& index, Place end) {
    StoredSparseIndex stored{};
    std::uint64_t distance = RecordIndex::spacing;
    for (StoredPlace& entry : stored.places) {
        const Place place =
            index.before_position((std::max(end.position, distance) / distance - 1) * distance);
        entry = {place.position, place.sequence};
        distance *= 2;
    }
    stored.checksum = checksum_for(log_id, stored);
    return stored;
}

std::optional<CommitIndex> decode_commit_index(Bytes stored, std::uint64_t log_id) {
    const auto index = load<StoredCommitIndex>(stored);
    if (index.checksum != checksum_for(log_id, index)) {
        return std::nullopt;
    }
    return CommitIndex{index.epoch, {index.end.position, index.end.sequence}};
}

std::vector<Place> hinted_places(Bytes start, const LogHeader& header) {
    std::vector<Place> places;
    if (const auto sparse = load<StoredSparseIndex>(start.subspan(sparse_index_offset));
        sparse.checksum == checksum_for(header.id, sparse)) {
        for (const StoredPlace& entry : sparse.places) {
            places.push_back({entry.position, entry.sequence});
        }
    }
    if (const auto index = decode_commit_index(start.subspan(commit_index_offset), header.id)) {
        places.push_back(index->end);
    }
    std::erase_if(places, [&](Place place) {
        return place.position <= header.state.head.position || place.position > header.state.tail;
    });
    std::ranges::sort(places, {}, &Place::position);
    return places;
}

} // namespace rflush::detail
