// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roster.hpp"

namespace rflush::detail {
namespace {

bool has_owed_for(const Seat& seat, milliseconds time) {
    return seat.owes_since && Clock::now() - *seat.owes_since >= time;
}

void unseat(Seat& seat) {
    constexpr milliseconds shortest(500);
    constexpr milliseconds longest(30'000);
    const auto now = Clock::now();
    const bool relapse = now < seat.barred_until + longest;
    seat.last_bar = std::clamp(relapse ? 2 * seat.last_bar : shortest, shortest, longest);
    seat.barred_until = now + seat.last_bar;
    seat.recorded = seat.required = false;
}

} // namespace

Roster::Roster(const Context& context, const Backlog& backlog, std::uint64_t epoch,
               const std::vector<Endpoint>& in_sync)
    : context_(context), backlog_(backlog), epoch_(epoch), in_sync_(in_sync) {
    for (const Endpoint& replica : in_sync) {
        seats_.push_back(
            {.endpoint = replica, .recorded = true, .required = true, .connected = true});
    }
}

void Roster::set_list(const std::vector<Endpoint>& replicas) {
    for (const Endpoint& replica : replicas) {
        if (std::ranges::find(seats_, replica, &Seat::endpoint) == seats_.end()) {
            seats_.push_back({.endpoint = replica});
        }
    }
    for (Seat& seat : seats_) {
        seat.listed = contains(replicas, seat.endpoint);
        seat.leaving &= !seat.listed;
    }
    listed_ = replicas.size();
}

bool Roster::may_be_recorded(const std::vector<Endpoint>& set) const {
    return std::ranges::all_of(set, [&](const Endpoint& replica) {
        const auto seat = std::ranges::find(seats_, replica, &Seat::endpoint);
        return seat != seats_.end() && seat->recorded;
    });
}

std::vector<Endpoint> Roster::sources() const {
    std::vector<Endpoint> answering;
    for (const Seat& seat : seats_) {
        if (seat.recorded && seat.connected &&
            !has_owed_for(seat, context_.options().replica_timeout)) {
            answering.push_back(seat.endpoint);
        }
    }
    return united(answering, in_sync_);
}

// A takeover takes a replica for complete only once it bears the epoch of the set.
std::uint64_t Roster::durable_end() const {
    std::uint64_t end = UINT64_MAX;
    for (const Seat& seat : seats_) {
        if (seat.required) {
            end = std::min(end, seat.durable.epoch == epoch_ ? seat.durable.tail : 0);
        }
    }
    return end;
}

bool Roster::all_trimmed_to(Place head) const {
    return std::ranges::all_of(seats_, [&](const Seat& seat) {
        return !seat.required || seat.durable.head.position >= head.position;
    });
}

// One that is away counts too, or it could not come back. One that is leaving does not: whoever
// sees in the coordinator that a move is over may at once append more than it holds.
const Seat& Roster::smallest() const {
    return *std::ranges::min_element(seats_, {}, [](const Seat& seat) {
        return seat.capacity != 0 && !seat.leaving ? seat.capacity : UINT64_MAX;
    });
}

/// Whether appends can wait for it to catch up, without a stall that anybody would notice.
bool Roster::is_near(const Seat& seat) const {
    return seat.durable.tail >= backlog_.start() &&
           seat.durable.tail + (std::uint64_t{256} << 10) >= backlog_.acknowledged().position;
}

bool Roster::is_late(const Seat& seat) const {
    return has_owed_for(seat, context_.options().replica_timeout) || !is_near(seat);
}

std::vector<Endpoint> Roster::healthy() const {
    std::vector<Endpoint> found;
    for (const Seat& seat : seats_) {
        const bool complete =
            seat.durable.epoch == epoch_ && seat.durable.tail >= backlog_.acknowledged().position;
        if (seat.required && complete && !is_late(seat)) {
            found.push_back(seat.endpoint);
        }
    }
    return found;
}

std::string Roster::why_waiting() const {
    std::string late;
    for (const Seat& seat : seats_) {
        if (seat.recorded && is_late(seat)) {
            late += fmt::format("{}{} is {}", late.empty() ? "" : ", ", to_string(seat.endpoint),
                                is_near(seat) ? "not answering" : "being filled again");
        }
    }
    const std::size_t fewest = context_.fewest(listed_);
    return late.empty() ? late
           : healthy().size() < fewest
               ? fmt::format("{}, and a record must be on at least {} replica{}", late, fewest,
                             fewest == 1 ? "" : "s")
               : late + ", and the coordinator has not yet recorded a set to go on with";
}

bool Roster::is_cut_off() const {
    const auto answers = [&](const Seat& seat) {
        return seat.required && !has_owed_for(seat, context_.options().lease);
    };
    return static_cast<std::size_t>(std::ranges::count_if(seats_, answers)) <
           std::min(context_.fewest(listed_), in_sync_.size());
}

void Roster::heard(Seat& seat, const State& durable, bool owes_more) {
    const auto now = Clock::now();
    if (seat.connected && has_owed_for(seat, context_.options().replica_timeout)) {
        seat.barred_until = std::max(seat.barred_until, now + std::chrono::seconds(2));
    }
    seat.connected = true;
    seat.durable = durable;
    seat.owes_since = owes_more ? std::optional(now) : std::nullopt;
}

void Roster::review_newcomers() {
    const bool needed = healthy().size() < context_.fewest(listed_);
    for (Seat& seat : seats_) {
        const bool is_fit = seat.listed && seat.connected && !is_late(seat);
        if (!seat.required) {
            seat.required = is_fit && (needed || Clock::now() >= seat.barred_until);
        } else if (!seat.recorded && !is_fit) {
            unseat(seat);
        }
    }
}

std::optional<std::vector<Endpoint>> Roster::set_to_record() const {
    const std::size_t fewest = context_.fewest(listed_);
    std::vector<Endpoint> set = healthy();
    // One that is no longer listed stands in until a listed one has taken its place.
    for (const Seat& seat : seats_) {
        if (!seat.listed && set.size() > std::max(listed_, fewest)) {
            std::erase(set, seat.endpoint);
        }
    }
    const bool settles =
        std::ranges::is_permutation(set, in_sync_) ? proposed_ : set.size() >= fewest;
    return settles ? std::optional(set) : std::nullopt;
}

void Roster::propose(const std::vector<Endpoint>& set) {
    proposed_ = true;
    for (Seat& seat : seats_) {
        seat.recorded |= contains(set, seat.endpoint);
        seat.leaving = !seat.listed && !contains(set, seat.endpoint);
    }
}

void Roster::confirm(const std::vector<Endpoint>& set) {
    proposed_ = false;
    in_sync_ = set;
    for (Seat& seat : seats_) {
        if (seat.recorded && !contains(set, seat.endpoint)) {
            unseat(seat);
        }
    }
}

} // namespace rflush::detail
