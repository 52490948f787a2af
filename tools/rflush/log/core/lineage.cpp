// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lineage.hpp"

#include <ranges>

namespace rflush::detail {
namespace {

constexpr std::array<std::uint64_t, 2> lineage_offsets{1024, 2560};

struct StoredTerm {
    Le64 epoch; ///< 0 in an unused entry
    Le64 nonce;
    Le64 end;
    Le32 last_set;
    std::array<Le32, most_witnesses> witnesses;
};

struct StoredLineage {
    Le64 set_epoch;
    Le64 set_nonce;
    Le64 set_version;
    Le64 has_coordinator;
    std::array<Le64, most_replicas> members;
    std::array<StoredTerm, most_terms> terms;
    Le32 checksum;
};

static_assert(lineage_offsets[0] + sizeof(StoredLineage) <= lineage_offsets[1]);
static_assert(lineage_offsets[1] + sizeof(StoredLineage) <= ring_offset);

void decode_lineage(Bytes page, std::string_view name, Snapshot& snapshot) {
    const std::uint64_t word = load<Le64>(page.subspan(lineage_word_offset));
    snapshot.generation = static_cast<std::uint32_t>(word);
    const auto stored = load<StoredLineage>(page.subspan(lineage_offsets.at(word % 2)));
    Lineage& lineage = snapshot.lineage;
    lineage.set = {
        {stored.set_epoch, stored.set_nonce}, stored.set_version, stored.has_coordinator != 0};
    std::ranges::copy_if(stored.members, std::back_inserter(lineage.set.members),
                         [](ReplicaId id) { return id != 0; });
    for (const StoredTerm& term : stored.terms) {
        if (term.epoch != 0) {
            lineage.terms.push_back({{term.epoch, term.nonce}, term.end, term.last_set});
            std::ranges::copy(term.witnesses, lineage.terms.back().witnesses.begin());
        }
    }
    if (lineage.terms.empty() || word != encode_lineage(snapshot).word.value) {
        throw damage_in(name, "its lineage");
    }
}

std::uint32_t as_witness(ReplicaId id) noexcept {
    return static_cast<std::uint32_t>(id >> 32);
}

/// The term of `writer`, which ends at `end`, with what these fenced replicas prove about it.
Term ended_term(const WriterId& writer, std::uint64_t end,
                const std::vector<const Snapshot*>& fenced, const InSyncSet& recorded) {
    Term term{writer, end};
    const auto settle = [&](const InSyncSet& set) {
        if (set.writer == writer) {
            term.last_set = std::max(term.last_set, static_cast<std::uint32_t>(set.version));
        }
    };
    settle(recorded);
    std::size_t count = 0;
    for (const Snapshot* replica : fenced) {
        const LogHeader& header = replica->header;
        if (header.state.epoch != writer.epoch || header.state.tail > end ||
            replica->lineage.find(writer) == nullptr) {
            continue;
        }
        if (count < most_witnesses) {
            term.witnesses.at(count++) = as_witness(header.replica_id);
        }
        if (replica->lineage.set.has(header.replica_id)) {
            settle(replica->lineage.set);
        }
    }
    return term;
}

} // namespace

const Term* Lineage::find(const WriterId& writer) const {
    const Term* term = find(writer.epoch);
    return term != nullptr && term->writer == writer ? term : nullptr;
}

const Term* Lineage::find(std::uint64_t epoch) const {
    const auto found =
        std::ranges::find_if(terms, [&](const Term& term) { return term.writer.epoch == epoch; });
    return found != terms.end() ? &*found : nullptr;
}

// In format 1, only a coordinated writer stored a commit index, and only once its set was recorded.
InSyncSet Snapshot::last_set() const {
    const bool had_coordinator =
        lineage.set.version == 0 && commit_index && commit_index->epoch >= header.state.epoch;
    return had_coordinator ? InSyncSet{.writer = {commit_index->epoch}, .has_coordinator = true}
                           : lineage.set;
}

Snapshot decode_snapshot(Bytes page, std::uint64_t size, std::string_view name) {
    Snapshot snapshot;
    const LogHeader& header = snapshot.header = decode_header(page, size, name);
    if (header.is_blank()) {
        return snapshot;
    }
    if (header.version > 1) {
        decode_lineage(page, name, snapshot);
    }
    snapshot.commit_index = decode_commit_index(page.subspan(commit_index_offset), header.id);
    snapshot.hinted = hinted_places(page, header);
    return snapshot;
}

// The word has the generation and the slot's checksum, so it never passes with the other slot.
EncodedLineage encode_lineage(const Snapshot& snapshot) {
    const InSyncSet& set = snapshot.lineage.set;
    StoredLineage stored{
        set.writer.epoch, set.writer.nonce, set.version, set.has_coordinator ? 1U : 0U, {}, {}, 0};
    std::ranges::copy(set.members, stored.members.begin());
    std::ranges::transform(snapshot.lineage.terms, stored.terms.begin(), [](const Term& term) {
        StoredTerm one{term.writer.epoch, term.writer.nonce, term.end, term.last_set, {}};
        std::ranges::copy(term.witnesses, one.witnesses.begin());
        return one;
    });
    stored.checksum = checksum_for(snapshot.header.id, stored);
    const std::uint64_t check = crc32c(bytes_of(Le32(snapshot.generation)), stored.checksum);
    return {lineage_offsets.at(snapshot.generation % 2),
            {bytes_of(stored).begin(), bytes_of(stored).end()},
            {lineage_word_offset, snapshot.generation | check << 32}};
}

std::optional<std::uint64_t> shared_end(const Lineage& one, const Lineage& other) {
    for (const Term& term : std::views::reverse(one.terms)) {
        if (const Term* same = other.find(term.writer)) {
            return std::min(term.end, same->end);
        }
    }
    return std::nullopt;
}

// If the replica counted for an acknowledgement, it was under the set that it has stored or an
// earlier one. The commit index is a second line of defence, for when a witness was an old copy.
bool proves_unacknowledged(const Lineage& history, const Snapshot& replica,
                           std::uint64_t position) {
    if (replica.commit_index && replica.commit_index->end.position > position) {
        return false;
    }
    const InSyncSet& set = replica.lineage.set;
    const Term* term = history.find(set.writer);
    const auto is_witness = [&](ReplicaId id) {
        return as_witness(id) != 0 && std::ranges::count(term->witnesses, as_witness(id)) != 0;
    };
    return term != nullptr && term->end <= position &&
           (set.version <= term->last_set || std::ranges::any_of(set.members, is_witness));
}

Lineage succeed(const Snapshot& source, std::vector<const Snapshot*> others,
                const InSyncSet& recorded, WriterId writer) {
    const State& state = source.header.state;
    others.insert(others.begin(), &source);
    Lineage next = source.lineage;
    for (Term& term : next.terms) {
        // The source proves something only of the writer that brought it wholly up to date.
        if (term.end > state.tail) {
            term = term.writer.epoch == state.epoch
                       ? ended_term(term.writer, state.tail, others, recorded)
                       : Term{term.writer, state.tail};
        }
    }
    if (next.terms.size() == most_terms) {
        next.terms.erase(next.terms.begin());
    }
    next.terms.push_back({writer});
    return next;
}

} // namespace rflush::detail
