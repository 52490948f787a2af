// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "survey.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {
namespace {

// Every acknowledged record is on every member of the last writer's set. Those members carry the
// highest epoch in their state, and the longest of them has all that the others have.
std::size_t choose_source(std::span<const Copy> copies) {
    const auto source = std::ranges::max_element(copies, {}, [](const Copy& copy) {
        return std::pair(copy.header.state.epoch, copy.header.state.tail);
    });
    return static_cast<std::size_t>(source - copies.begin());
}

} // namespace

Comparison::Comparison(const Copy& copy, Place trusted)
    : cursor_(*copy.source, copy.header.capacity,
              std::ranges::max(copy.header.state.head, trusted, {}, &Place::position),
              copy.header.state.tail),
      head_(cursor_.place()), own_epochs_{copy.header.state.epoch} {
    standing_.agreed = trusted.position;
}

Record Comparison::next() {
    const Record record = cursor_.next();
    standing_.last_epoch = record.epoch;
    return record;
}

bool Comparison::reach(Place place) {
    reached_ = place;
    if (exhausted_ || standing_.difference || place.sequence < head_.sequence) {
        return !exhausted_;
    }
    while (cursor_.place().sequence < place.sequence && !cursor_.at_end()) {
        next();
    }
    const Place own = cursor_.place();
    if (own.sequence == place.sequence ? own.position != place.position
                                       : own.position >= place.position) {
        standing_.difference = own.sequence;
        // Only acknowledged records are trimmed, so every head is a place in the reference.
        standing_.diverged = own == head_;
    } else {
        exhausted_ = cursor_.at_end();
    }
    return !exhausted_;
}

void Comparison::meet(const Record& record) {
    if (exhausted_ || reached_.sequence < head_.sequence) {
        return;
    }
    if (!standing_.difference) {
        const Record own = next();
        if (own.epoch == record.epoch && as_text(own.data) == as_text(record.data)) {
            standing_.agreed = cursor_.place().position;
            return;
        }
        standing_.difference = record.sequence;
        own_epochs_.insert(own.epoch);
    }
    reference_epochs_.insert(record.epoch);
}

// A writer has one history, and a copy that bears its epoch, in a record or in the state, follows
// that history so far. If two copies bear one epoch after they differ, two writers have used it.
Standing Comparison::finish(Place end, std::uint64_t epoch) {
    reach(end);
    while (!cursor_.at_end()) {
        own_epochs_.insert(next().epoch);
    }
    reference_epochs_.insert(epoch);
    standing_.end = cursor_.place();
    if (head_.sequence > end.sequence) {
        standing_.difference = end.sequence;
        standing_.diverged = true;
    } else if (standing_.difference &&
               std::ranges::find_first_of(own_epochs_, reference_epochs_) != own_epochs_.end()) {
        standing_.diverged = true;
    }
    return standing_;
}

Survey survey(std::span<const Copy> copies, std::span<const Place> known) {
    const std::size_t chosen = choose_source(copies);
    const Copy& source = copies[chosen];
    const State& state = source.header.state;
    Survey found{chosen, History(state.head), std::vector<Standing>(copies.size())};
    const Place trusted = known.empty() ? Place{} : known.back();
    std::vector<Comparison> comparisons;
    for (const Copy& copy : copies) {
        if (copy.header.state.tail < trusted.position) {
            throw ReplicaError(lost_records(copy.endpoint), copy.endpoint);
        }
        comparisons.emplace_back(copy, trusted);
    }
    for (const Place place : known) {
        found.history.skip_to(place);
    }
    const auto on_others = [&](auto step) {
        for (std::size_t i = 0; i < copies.size(); ++i) {
            if (i != chosen) {
                at_replica(copies[i].endpoint, [&] { step(i); });
            }
        }
    };
    for (Cursor cursor(*source.source, source.header.capacity, found.history.end(), state.tail);
         !cursor.at_end();) {
        const Place place = cursor.place();
        const Record record = at_replica(source.endpoint, [&] { return cursor.next(); });
        found.history.append(record);
        on_others([&](std::size_t i) {
            comparisons[i].reach(place);
            comparisons[i].meet(record);
        });
    }
    const Place end = found.history.end();
    found.standings[chosen].end = end;
    found.standings[chosen].agreed = end.position;
    on_others([&](std::size_t i) { found.standings[i] = comparisons[i].finish(end, state.epoch); });
    for (std::size_t i = 0; i < copies.size(); ++i) {
        if (const Standing& standing = found.standings[i]; standing.diverged) {
            throw_diverged(to_string(source.endpoint), to_string(copies[i].endpoint),
                           *standing.difference);
        }
        // A trim that reached one replica was the caller's wish, and counts for all.
        if (const Place head = copies[i].header.state.head;
            head.sequence > found.history.head().sequence) {
            found.history.trim(head);
        }
    }
    return found;
}

void throw_diverged(std::string_view one, std::string_view other, Sequence from) {
    fail(Errc::diverged,
         "cannot use {} and {} as one log: they have diverged by record {}, because each was "
         "written without the other; choose the one to keep, save what you need from the other "
         "with 'rdma_flush_client read', run 'erase --force' on it, and list both again",
         one, other, from);
}

Error lost_records(const Endpoint& replica) {
    return error(Errc::damaged,
                 "cannot take the log from {}: it was in sync, and has since been erased or "
                 "replaced",
                 to_string(replica));
}

bool may_be_a_race(const Error& problem, std::span<const Copy> copies) {
    return (problem.code() == Errc::damaged || problem.code() == Errc::diverged) &&
           std::ranges::any_of(copies, [](const Copy& copy) {
               return !only_grew(copy.header, at_replica(copy.endpoint, [&] {
                                     return read_header(*copy.source);
                                 }));
           });
}

void check_list(const std::vector<Endpoint>& replicas) {
    if (replicas.empty()) {
        fail(invalid_argument(), "cannot open a log without a replica");
    }
    for (const Endpoint& endpoint : replicas) {
        if (std::ranges::count(replicas, endpoint) > 1) {
            fail(invalid_argument(), "cannot open the log: {} is listed twice",
                 to_string(endpoint));
        }
    }
}

void identify(const Copy& copy, std::optional<std::uint64_t>& id) {
    if (copy.header.is_blank()) {
        return;
    }
    if (id.value_or(copy.header.id) != copy.header.id) {
        throw ReplicaError(error(Errc::foreign_region,
                                 "cannot use {} as a replica: it holds another log; if that can "
                                 "go, run 'rdma_flush_client erase --force' on it",
                                 to_string(copy.endpoint)),
                           copy.endpoint);
    }
    id = copy.header.id;
}

std::vector<ReplicaReport> compare_copies(std::span<Copy> copies) {
    std::optional<Survey> found;
    while (!found) {
        std::optional<std::uint64_t> id;
        for (Copy& copy : copies) {
            copy.header = at_replica(copy.endpoint, [&] { return read_log_header(*copy.source); });
            identify(copy, id);
        }
        try {
            found = survey(copies);
        } catch (const Error& problem) {
            if (!may_be_a_race(problem, copies)) {
                throw;
            }
        }
    }
    std::vector<ReplicaReport> reports;
    reports.reserve(copies.size());
    for (std::size_t i = 0; i < copies.size(); ++i) {
        const Standing& standing = found->standings[i];
        // What goes beyond the source's end is discarded, just as what differs from it.
        const Sequence end = found->history.end().sequence;
        const Sequence surplus = standing.end.sequence > end ? end : 0;
        reports.push_back({.replica = copies[i].endpoint,
                           .first = copies[i].header.state.head.sequence,
                           .last = standing.end.sequence - 1,
                           .is_source = i == found->source,
                           .replaced_from = standing.difference.value_or(surplus)});
    }
    return reports;
}

} // namespace rflush::detail
