// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "hints.hpp"

/// What a replica knows of the writers that made its records, and what that proves.
namespace rflush::detail {

inline constexpr std::size_t most_replicas = 32;
inline constexpr std::size_t most_terms = 30;
inline constexpr std::size_t most_witnesses = 3;

/// Two writers that never met can take the same epoch, so each also draws a random number.
struct WriterId {
    std::uint64_t epoch = 0;
    std::uint64_t nonce = 0;

    bool operator==(const WriterId&) const = default;
};

/// The replicas that a writer waits for. It stores the set in each of them before it acknowledges
/// anything under that set.
struct InSyncSet {
    WriterId writer{};
    std::uint64_t version = 0; ///< counts that writer's sets from 1; 0 if there has been none
    bool has_coordinator = false;
    std::vector<ReplicaId> members{};

    [[nodiscard]] bool has(ReplicaId id) const { return std::ranges::count(members, id) != 0; }
    [[nodiscard]] auto rank() const noexcept { return std::pair(writer.epoch, version); }
    bool operator==(const InSyncSet&) const = default;
};

/// One writer's part in a history, and what the takeover that ended it found.
struct Term {
    WriterId writer;
    std::uint64_t end = UINT64_MAX; ///< the history has this writer's records up to here
    /// Nothing beyond `end` was acknowledged under the writer's sets up to this version,
    std::uint32_t last_set = 0;
    /// nor under any set that had one of these replicas, which were fenced without those records.
    /// Each is the upper half of an identity, or 0.
    std::array<std::uint32_t, most_witnesses> witnesses{};

    bool operator==(const Term&) const = default;
};

/// A replica's records are always a prefix of the history of its lineage's last writer.
struct Lineage {
    std::vector<Term> terms; ///< the latest, oldest first; none in format 1
    /// The last set that this replica stored, or else the one that came with its records.
    InSyncSet set;

    [[nodiscard]] const Term* find(const WriterId& writer) const;
    [[nodiscard]] const Term* find(std::uint64_t epoch) const;
    bool operator==(const Lineage&) const = default;
};

/// All that the first `ring_offset` bytes of a region say.
struct Snapshot {
    LogHeader header;
    Lineage lineage;
    std::uint32_t generation = 0; ///< counts the lineages that it has stored
    std::optional<CommitIndex> commit_index;
    std::vector<Place> hinted; ///< see hinted_places()

    /// As lineage.set, but it also tells of a coordinated writer of format 1.
    [[nodiscard]] InSyncSet last_set() const;
};

/// Throws as decode_header() does.
Snapshot decode_snapshot(Bytes page, std::uint64_t size, std::string_view name);

/// The bytes to make durable at `offset`, and the word that then puts them in force.
struct EncodedLineage {
    std::uint64_t offset;
    std::vector<std::byte> bytes;
    Word word;
};
EncodedLineage encode_lineage(const Snapshot& snapshot);

/// The position up to which two histories are known to be the same. Nothing if they have no term in
/// common, and so only their records can tell.
std::optional<std::uint64_t> shared_end(const Lineage& one, const Lineage& other);

/// Whether `history` proves that the replica's records from `position` on were never acknowledged.
bool proves_unacknowledged(const Lineage& history, const Snapshot& replica, std::uint64_t position);

/// The lineage of `writer`, which goes on from the records of `source`. The takeover also fences
/// `others`. `recorded` is the coordinator's set, if the source is one of its members.
Lineage succeed(const Snapshot& source, std::vector<const Snapshot*> others,
                const InSyncSet& recorded, WriterId writer);

} // namespace rflush::detail
