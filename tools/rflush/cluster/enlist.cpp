// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "enlist.hpp"

namespace rflush::detail {
namespace {

Copy copy_of(const Seat& seat, const Replica& replica) {
    return {seat.endpoint, &replica.store(), replica.header()};
}

/// From here on the log does not outgrow the replica, until that is leaving.
void reserve_room(Term& term, Seat& seat, const Replica& replica) {
    const auto locked = term.lock();
    check_room_for(locked.backlog, replica);
    seat.capacity = replica.header().capacity;
}

void claim_for(Term& term, Seat& seat, Replica& replica, bool& claimed,
               const std::stop_token& stop) {
    std::optional<std::uint64_t> id = term.log_id;
    do {
        identify(copy_of(seat, replica), id);
        const std::uint64_t claim = replica.header().claim;
        if (claim > term.epoch) {
            throw stale_writer(replica.store(), term.epoch, claim);
        }
        if (claim == term.epoch && !claimed) {
            fail(invalid_argument(),
                 "cannot use {} as a replica: the log already has that region under another name",
                 to_string(seat.endpoint));
        }
        // A newer writer's claim may have been erased with the region.
        if (claim != term.epoch) {
            load_as_writer(term.coordinator, term.epoch, stop);
        }
        reserve_room(term, seat, replica);
        claimed = true;
    } while (!replica.try_claim(term.epoch));
    identify(copy_of(seat, replica), id);
}

/// The position up to which a replica that another writer left has this writer's records.
std::uint64_t agreed_end(Term& term, const Copy& copy, Tap& tap) {
    Acknowledged until;
    Place place;
    Place own_end;
    {
        const auto locked = term.lock();
        const History& history = locked.backlog.history();
        until = locked.acknowledged();
        own_end = history.end();
        place = history.before_sequence(std::clamp(copy.header.state.head.sequence,
                                                   history.head().sequence, until.end.sequence));
        tap.use(locked.roster.sources());
    }
    Comparison comparison(copy);
    while (place != until.end && comparison.reach(place)) {
        comparison.meet(tap.next(place, until));
    }
    const Standing standing = comparison.finish(until.end, term.epoch);
    if (standing.diverged || standing.has_unknown(term.inherited_epoch, term.epoch, own_end)) {
        fail(Errc::diverged,
             "cannot use {} as a replica: it was written without the others, from record {} on; "
             "save what you need from it with 'rdma_flush_client read', and run 'erase --force' on "
             "it",
             to_string(copy.endpoint), standing.difference.value_or(until.end.sequence));
    }
    return standing.agreed;
}

} // namespace

void check_room_for(const Backlog& backlog, const Replica& replica) {
    if (const std::uint64_t used = backlog.history().used(); used > replica.header().capacity) {
        fail(Errc::log_full,
             "cannot keep {} bytes of records on {}: it has room for {}; trim the log, or move it",
             used, replica.store().name(), replica.header().capacity);
    }
}

void enlist(Term& term, Seat& seat, Replica& replica, Tap& tap, bool& claimed,
            const std::stop_token& stop) {
    claim_for(term, seat, replica, claimed, stop);
    if (replica.header().is_blank()) {
        replica.create(term.log_id);
    }
    State state = replica.header().state;
    // Nobody else has this epoch, so what bears it needs no comparing.
    if (state.epoch != term.epoch || state.tail > term.lock().backlog.sealed().position) {
        state.tail = agreed_end(term, copy_of(seat, replica), tap);
    }
    {
        const auto locked = term.lock();
        const Place head = locked.backlog.history().head();
        const bool keeps = state.head.position <= head.position && state.tail >= head.position;
        state.tail = keeps ? state.tail : head.position;
        state.head = head;
        // A member that has lost records must not pass for one until it has them again.
        if (seat.required && state.tail < locked.backlog.acknowledged().position) {
            state.epoch = 0;
        }
        const State& stored = replica.header().state;
        seat.durable = {state.epoch, stored.head, std::min(state.tail, stored.tail)};
    }
    if (state != replica.header().state) {
        replica.post_state(state);
        replica.store().wait();
    }
}

} // namespace rflush::detail
