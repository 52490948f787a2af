// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Whether a replica can follow the writer's history. It can if its records are a prefix of that
// history, or if the rest of them were provably never acknowledged. Nothing here changes a region.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

void Engine::vet(Link& link) {
    const Snapshot& replica = link.snapshot;
    const State& state = link.state();
    const bool reads_all = options_.purpose == EngineOptions::Purpose::compare;
    if (reads_all && replica.header.is_blank()) {
        throw blank_region(link.name());
    }
    if (reads_all && !link.session.scrub.damage.empty()) {
        throw damaged_record(link.name(), link.session.scrub.damage.begin()->second.place.sequence);
    }
    if (replica.header.is_blank() || (&link == takeover_.source && stage_ == Stage::checking)) {
        accept(link, state.tail);
        return;
    }
    Place start = state.head;
    if (const auto shared = shared_end(replica.lineage, lineage_); shared && !reads_all) {
        const std::uint64_t agreed = std::min({*shared, state.tail, backlog_.sealed().position});
        if (agreed >= state.head.position &&
            (agreed == state.tail || proves_unacknowledged(lineage_, replica, agreed))) {
            accept(link, agreed);
            return;
        }
        // Two writers that never met may still have written the same records.
        const Place known = index_.before_position(agreed);
        start = known.position <= agreed && known.position > start.position ? known : start;
    }
    link.session.comparison = {Scan{start, link.session.id},
                               Scan{index_.before_sequence(start.sequence)}};
    enter(link, Phase::comparing);
}

void Engine::compare(Link& link) {
    Comparison& walk = *link.session.comparison;
    Scan& replica = walk.replica;
    const bool reads_all = options_.purpose == EngineOptions::Purpose::compare;
    const Place end = backlog_.acknowledged();
    for (;;) {
        if (walk.log.place.position < index_.head().position) {
            walk.log = {index_.head()};
        }
        const bool has_more = replica.place.position < link.state().tail;
        const bool log_is_behind =
            !walk.difference && walk.log.place.sequence < replica.place.sequence;
        const bool are_level =
            !walk.difference && walk.log.place.sequence == replica.place.sequence;
        if ((log_is_behind && walk.log.place == end) ||
            (are_level &&
             (walk.log.place != replica.place || (has_more && walk.log.place == end)))) {
            walk.difference = replica.place;
        } else if (log_is_behind) {
            if (!fill(walk.log, end.position)) {
                return;
            }
            walk.log.pop();
        } else if (!has_more || (walk.difference && !reads_all)) {
            break;
        } else if (!fill(replica, link.state().tail) ||
                   (are_level && !fill(walk.log, end.position))) {
            return;
        } else {
            if (are_level && as_text(replica.front()) != as_text(walk.log.front())) {
                walk.difference = replica.place;
                continue;
            }
            replica.pop();
        }
    }
    conclude(link, walk);
}

void Engine::conclude(Link& link, const Comparison& comparison) {
    const Snapshot& replica = link.snapshot;
    const State& state = link.state();
    const Place agreed = comparison.difference.value_or(comparison.replica.place);
    const std::optional<std::uint64_t> shared = shared_end(replica.lineage, lineage_);
    // Records before the log's head could not be compared. They may go with the trim, unless their
    // lineage shows that they are of another history.
    const bool is_of_another_history =
        shared
            ? std::max(*shared, state.head.position) < std::min(state.tail, index_.head().position)
            : state.head.position < std::min(state.tail, index_.head().position) &&
                  replica.lineage.set.writer.epoch >= lineage_.terms.front().writer.epoch;
    const bool is_misplaced =
        agreed.sequence < index_.head().sequence && agreed.position >= index_.head().position;
    // Nor could those before the replica's head. Its trim counts only if they were the log's own.
    const bool has_foreign_trim =
        state.head.position > index_.head().position &&
        (shared ? *shared < state.head.position : replica.lineage.set.version != 0);
    const std::uint64_t kept = is_of_another_history ? shared.value_or(0) : agreed.position;
    const bool loses_records =
        comparison.difference || is_of_another_history || is_misplaced || has_foreign_trim;
    const bool is_proven = shared && *shared >= state.head.position && *shared <= kept &&
                           proves_unacknowledged(lineage_, replica, *shared);
    if (loses_records && !is_proven) {
        throw divergence(link, is_of_another_history ? state.head.sequence : agreed.sequence);
    }
    link.report = {.last = comparison.replica.place.sequence - 1,
                   .replaced_from = loses_records ? agreed.sequence : 0};
    accept(link, loses_records ? *shared : kept);
}

void Engine::accept(Link& link, std::uint64_t agreed) {
    link.session.agreed = agreed;
    link.session.is_vetted = true;
    // A trim that reached one replica was the user's wish, and counts for all.
    if (stage_ == Stage::checking && link.is_candidate) {
        index_.trim(link.state().head);
    }
    enter(link, Phase::vetted);
}

std::vector<ReplicaReport> Engine::reports() const {
    std::vector<ReplicaReport> reports;
    for (const Link& link : links_) {
        const bool is_source = &link == takeover_.source;
        reports.push_back({link.address, link.state().head.sequence,
                           is_source ? index_.end().sequence - 1 : link.report.last, is_source,
                           is_source ? 0 : link.report.replaced_from});
    }
    return reports;
}

Error Engine::divergence(const Link& link, Sequence from) const {
    return error(Errc::diverged,
                 "cannot use {} with {}: they have diverged by record {}, because each was written "
                 "without the other; choose the one to keep, run 'rdma_flush_client erase --force "
                 "--save FILE' on the other, and then use both again",
                 link.name(),
                 takeover_.source != nullptr ? takeover_.source->name() : "the other replicas",
                 from);
}

} // namespace rflush::detail
