// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a new writer chooses the history to go on from, and stops the last writer. Fencing stops that
// writer for good, so everything that could refuse the takeover is tried first, and again
// afterwards.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {
namespace {

/// A writer that keeps moving its records must not hold a takeover off for ever. After this many
/// refusals that did not stand, it is fenced first.
constexpr unsigned int most_refusals = 8;

Error lost_records(const Link& link) {
    return error(
        Errc::damaged,
        "cannot take the log from {}: it was in sync, and has since been erased or "
        "replaced; restore a member, or if all are lost, run 'adopt --force' on what is left",
        link.name());
}

} // namespace

void Engine::advance_takeover() {
    try {
        if (stage_ == Stage::probing) {
            await_probes();
        } else if (stage_ == Stage::checking) {
            check();
        } else if (stage_ == Stage::fencing) {
            await_fences();
        } else if (stage_ == Stage::recovering) {
            await_recovery();
        }
    } catch (const Error& problem) {
        refuse(problem, std::current_exception());
    }
}

void Engine::start_probing() {
    const LogFacts& facts = coordination_.facts;
    // Without a recorded set, any replica may be the only one that has some record.
    takeover_.needed = trusts_facts() ? options_.fewest(list_.size()) : list_.size();
    takeover_.probes_end.reset();
    takeover_.source = nullptr;
    for (const Endpoint& address : trusts_facts() ? united(facts.in_sync, list_) : list_) {
        link_to(address);
    }
    for (Link& link : links_) {
        if (link.session.has_header) {
            link.problem.reset();
            link.session.is_vetted = link.session.has_header = false;
            probe(link);
        }
    }
    enter(Stage::probing);
}

/// Whether the replica has every acknowledged record, if the coordinator or the caller is right.
bool Engine::is_member(const Link& link) const {
    const LogFacts& facts = coordination_.facts;
    if (!link.is_usable() || !trusts_facts()) {
        return link.is_usable();
    }
    const bool is_recorded =
        facts.in_sync_ids.empty()
            ? contains(facts.in_sync, link.address)
            : std::ranges::count(facts.in_sync_ids, link.snapshot.header.replica_id) != 0;
    return is_recorded && link.state().epoch >= facts.set_epoch;
}

// Without a coordinator, a replica that is reconnecting still counts.
bool Engine::has_enough() const {
    const auto may_serve = [&](const Link& link) {
        return link.is_usable() ||
               (stage_ != Stage::probing && !options_.is_coordinated() && !link.is_out());
    };
    const auto may_be_source = [&](const Link& link) {
        return stage_ == Stage::probing ? is_member(link) : link.is_candidate && may_serve(link);
    };
    return std::ranges::any_of(links_, may_be_source) &&
           std::cmp_greater_equal(std::ranges::count_if(links_, may_serve), takeover_.needed);
}

/// Throws with the cause that decides whether it is worth waiting.
void Engine::require_enough() const {
    if (has_enough()) {
        return;
    }
    const LogFacts& facts = coordination_.facts;
    const bool needs_all = !trusts_facts();
    const bool lacks_source = !needs_all && std::ranges::none_of(links_, [&](const Link& link) {
        return is_member(link) && (stage_ == Stage::probing || link.is_candidate);
    });
    std::vector<ReplicaError> problems;
    for (const Link& link : links_) {
        if (lacks_source ? contains(facts.in_sync, link.address) || link.is_candidate
                         : link.is_out()) {
            problems.emplace_back(link.problem.value_or(lost_records(link)), link.address);
        }
    }
    // If all replicas are needed, a permanent error decides. Otherwise a transient one does.
    const auto decisive = std::ranges::find(problems, !needs_all, is_transient);
    const ReplicaError& cause = decisive != problems.end() ? *decisive : problems.at(0);
    if (!options_.log_name) {
        throw ReplicaError(cause);
    }
    detail::fail(cause.code(), "cannot take the log '{}' over: it needs {}; {}", *options_.log_name,
                 lacks_source ? "one of the replicas in sync, " + names_of(facts.in_sync)
                 : needs_all  ? "all of its replicas the first time"
                              : fmt::format("{} replicas, and has {}", takeover_.needed,
                                            std::ranges::count_if(links_, &Link::is_usable)),
                 cause.what());
}

// Once enough replicas have answered, the rest get only the replica time-out.
void Engine::await_probes() {
    const auto is_open = [](const Link& link) { return link.phase < Phase::probed; };
    const auto has_failed = [](const Link& link) { return link.phase == Phase::failed; };
    const bool is_lost = !options_.is_coordinated() && std::ranges::any_of(links_, has_failed);
    if (std::ranges::any_of(links_, is_open) && !is_lost) {
        if (!has_enough()) {
            return;
        }
        takeover_.probes_end = takeover_.probes_end.value_or(now_ + options_.replica_timeout);
        if (!is_due(*takeover_.probes_end)) {
            return;
        }
        for (Link& link : links_) {
            if (is_open(link)) {
                fail(link, error(Errc::timed_out, "cannot connect to {}: no answer in time",
                                 link.name()));
            }
        }
    }
    // What the replicas say against the coordinator comes first, since it explains the rest.
    if (!is_lost) {
        check_authority();
    }
    require_enough();
    for (Link& link : links_) {
        link.is_candidate = is_member(link);
    }
    choose_epoch();
    if (takeover_.refusals >= most_refusals &&
        options_.purpose != EngineOptions::Purpose::compare) {
        elect();
    } else {
        choose_source();
    }
}

void Engine::choose_epoch() {
    const Link& newest = *std::ranges::max_element(links_, {}, [](const Link& link) {
        return link.is_usable() ? link.snapshot.header.claim : 0;
    });
    const std::uint64_t claim = newest.is_usable() ? newest.snapshot.header.claim : 0;
    writer_.epoch =
        options_.epoch != 0 ? options_.epoch : std::max(claim, coordination_.facts.epoch) + 1;
    check_claim(newest);
}

// Every acknowledged record is on every member of the last set. Those members have the highest
// epoch in their state, and the longest of them has all that the others have. An epoch of format 1
// proves nothing, so among such replicas the longest is taken.
void Engine::choose_source() {
    Link& source = *std::ranges::max_element(links_, {}, [&](const Link& link) {
        // No coordinator vouches for the candidates of an adoption, so their own sets rank them.
        const InSyncSet& set = link.snapshot.lineage.set;
        const bool is_member = options_.adopts() && set.has(link.snapshot.header.replica_id) &&
                               link.state().epoch >= set.writer.epoch;
        const bool epoch_counts =
            set.version != 0 || link.snapshot.lineage.find(link.state().epoch) != nullptr;
        return std::tuple(link.is_candidate && link.is_usable(),
                          (is_member ? set : InSyncSet{}).rank(),
                          epoch_counts ? link.state().epoch : 0, link.state().tail,
                          link.state().epoch, !link.snapshot.header.is_blank());
    });
    InSyncSet recorded;
    if (const LogFacts& facts = coordination_.facts; trusts_facts()) {
        recorded = {{facts.set_epoch, facts.set_writer}, facts.set_version};
    }
    std::vector<const Snapshot*> others;
    for (const Link& link : links_) {
        if (link.is_candidate && link.is_usable() && &link != &source) {
            others.push_back(&link.snapshot);
        }
    }
    lineage_ = succeed(source.snapshot, std::move(others), recorded, writer_);
    index_ = RecordIndex(source.state().head);
    // Not reading the records that the hints skip keeps a failover's time from growing with the
    // log. The scrub checks them later. Without a coordinator there is none, so all are read now.
    // The newest are always read, since the sparse index moves on to places among them.
    for (const Place place : source.snapshot.hinted) {
        if (options_.is_coordinated() &&
            place.position + RecordIndex::spacing <= source.state().tail) {
            index_.skip_to(place);
        }
    }
    takeover_.source = &source;
    takeover_.scan = Scan{index_.end()};
    for (Link& link : links_) {
        if (link.is_usable()) {
            link.session.is_vetted = false;
            link.session.comparison.reset();
            link.session.agreed =
                &link == &source
                    ? source.state().tail
                    : std::min(link.state().tail,
                               shared_end(link.snapshot.lineage, lineage_).value_or(0));
            enter(link, Phase::probed);
        }
    }
    enter(Stage::checking);
}

/// Reads the source's records up to its tail. True once that is done.
bool Engine::index_source() {
    Link& source = *takeover_.source;
    try {
        for (Scan& scan = *takeover_.scan; scan.place.position < source.state().tail;) {
            if (!fill(scan, source.state().tail)) {
                return false;
            }
            index_.append(scan.take_all().bytes);
        }
    } catch (const Error& problem) {
        fail(source, problem);
        return false;
    }
    takeover_.scan.reset();
    backlog_ = Backlog(index_.end());
    return true;
}

void Engine::check() {
    require_enough();
    if (!takeover_.source->is_usable()) {
        // Any other member will do. Without a coordinator, it waits for a reconnection.
        if (options_.is_coordinated() || std::ranges::all_of(links_, &Link::is_usable)) {
            choose_source();
        }
        return;
    }
    if (takeover_.scan && !index_source()) {
        return;
    }
    check_source();
    std::size_t vetted = 0;
    for (Link& link : links_) {
        if (link.phase == Phase::probed) {
            if (const auto problem = problem_of([&] { vet(link); })) {
                fail(link, *problem);
            }
        }
        vetted += link.phase == Phase::vetted ? 1 : 0;
    }
    const auto is_pending = [](const Link& link) {
        return link.is_candidate && link.phase < Phase::vetted;
    };
    if (vetted < takeover_.needed || std::ranges::any_of(links_, is_pending) ||
        takeover_.source->phase != Phase::vetted) {
        return;
    }
    check_intent();
    if (options_.purpose == EngineOptions::Purpose::compare) {
        enter(Stage::ended);
    } else if (takeover_.has_fenced) {
        enter(Stage::fencing);
    } else {
        elect();
    }
}

void Engine::check_intent() const {
    if (options_.will_trim || options_.adopts()) {
        if (!log_id_) {
            detail::fail(Errc::foreign_region, "cannot {} a log on {}: the region is blank",
                         options_.adopts() ? "adopt" : "trim", links_.front().name());
        }
        const Sequence first = index_.head().sequence;
        check_sequence("trim up to", std::max(options_.will_trim.value_or(0), first), first,
                       index_.end().sequence - 1);
    }
    for (const Link& link : links_) {
        if (link.phase == Phase::vetted && options_.purpose != EngineOptions::Purpose::compare) {
            check_room_on(link, options_.will_append);
        }
    }
}

// Before fencing, the last writer may still be at work, and its moves can look like damage, like a
// second history or like a coordinator that is behind. So those verdicts have to be reached twice.
void Engine::refuse(const Error& problem, std::exception_ptr thrown) {
    const bool may_be_a_race = problem.code() == Errc::damaged ||
                               problem.code() == Errc::diverged ||
                               problem.code() == Errc::foreign_region;
    const bool is_confirmed =
        takeover_.refusals > 2 * most_refusals ||
        (std::exchange(takeover_.last_refusal, problem.what()) == problem.what() &&
         std::ranges::none_of(links_, [](const Link& link) { return link.session.has_moved; }));
    if (stage_ == Stage::ended) {
        return;
    }
    if (!may_be_a_race || is_confirmed || stage_ > Stage::checking || takeover_.has_fenced) {
        cause_ = std::move(thrown);
        enter(Stage::ended);
        return;
    }
    ++takeover_.refusals;
    options_.is_coordinated() ? enter(Stage::loading) : start_probing();
}

// The store succeeds only if the set is still the one that was loaded. From then on the last writer
// cannot change that set.
void Engine::elect() {
    if (!options_.is_coordinated()) {
        enter(Stage::fencing);
        return;
    }
    LogFacts facts = coordination_.facts;
    facts.epoch = writer_.epoch;
    facts.writer = writer_.nonce;
    coordination_.is_calling = true;
    actions_.emplace_back(action::StoreFacts{std::move(facts)});
    enter(Stage::electing);
}

void Engine::await_fences() {
    require_enough();
    takeover_.has_fenced = true;
    bool are_fenced = true;
    bool are_vetted = takeover_.source != nullptr && takeover_.source->is_usable();
    for (Link& link : links_) {
        if (!link.is_candidate || link.is_out()) {
            continue;
        }
        const bool is_at_rest = link.phase == Phase::probed || link.phase == Phase::vetted;
        if (is_at_rest && !link.session.is_claimed) {
            claim(link);
        }
        are_fenced &= is_at_rest && link.session.is_claimed;
        are_vetted &= link.phase == Phase::vetted;
    }
    if (!are_fenced) {
        return;
    }
    // A candidate may have failed, or have been erased just before it was fenced. The lineage then
    // has to be made again, since it may name that replica as a witness.
    for (Link& link : links_) {
        are_vetted &= !link.is_candidate || is_member(link);
        link.is_candidate &= is_member(link);
    }
    check_authority();
    require_enough();
    if (!are_vetted) {
        choose_source();
        return;
    }
    log_id_ = log_id_.value_or(draw());
    enter(Stage::recovering);
}

void Engine::await_recovery() {
    require_enough();
    const std::vector<Member> complete = complete_replicas();
    const auto is_pending = [&](const Link& link) {
        return link.is_candidate && !link.is_out() &&
               std::ranges::count(complete, link.address, &Member::address) == 0;
    };
    if (complete.size() < takeover_.needed || std::ranges::any_of(links_, is_pending)) {
        return;
    }
    if (options_.is_coordinated()) {
        tracker_.propose(complete);
        coordination_.proposal = complete;
        enter(Stage::recording);
    } else {
        start_leading();
    }
}

void Engine::start_leading() {
    takeover_.source = nullptr;
    enter(Stage::leading);
    for (Link& link : links_) {
        if (link.is_out()) {
            disconnect(link);
            link.retry_at = now_;
            enter(link, Phase::disconnected);
        }
    }
}

} // namespace rflush::detail
