// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "roster.hpp"

namespace rflush::detail {
namespace {

bool has_owed_for(const Seat& seat, milliseconds time) {
    return seat.owes_since && Clock::now() - *seat.owes_since >= time;
}

/// Whether appends can wait for it to catch up without a stall that anybody would notice.
bool is_near(const Seat& seat, Place acknowledged) {
    return seat.durable.tail + (std::uint64_t{256} << 10) >= acknowledged.position;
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

Roster::Roster(const Context& context, std::uint64_t epoch, const std::vector<Endpoint>& in_sync)
    : context_(context), epoch_(epoch), in_sync_(in_sync) {
    for (const Endpoint& replica : in_sync) {
        seats_.push_back({.endpoint = replica, .recorded = true, .required = true});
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
        if (seat.recorded && seat.problem.empty() &&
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

// One that is away counts too, or it could not come back.
const Seat& Roster::smallest() const {
    return *std::ranges::min_element(seats_, {}, [](const Seat& seat) {
        return seat.capacity != 0 && (seat.listed || seat.required) ? seat.capacity : UINT64_MAX;
    });
}

bool Roster::is_late(const Seat& seat, Place acknowledged) const {
    return has_owed_for(seat, context_.options().replica_timeout) || !is_near(seat, acknowledged);
}

std::vector<Endpoint> Roster::healthy(Place acknowledged) const {
    std::vector<Endpoint> found;
    for (const Seat& seat : seats_) {
        const bool complete =
            seat.durable.epoch == epoch_ && seat.durable.tail >= acknowledged.position;
        if (seat.required && complete && !is_late(seat, acknowledged)) {
            found.push_back(seat.endpoint);
        }
    }
    return found;
}

std::string Roster::why_waiting(Place acknowledged) const {
    std::string late;
    for (const Seat& seat : seats_) {
        if (seat.recorded && is_late(seat, acknowledged)) {
            late +=
                fmt::format("{}{} is {}", late.empty() ? "" : ", ", to_string(seat.endpoint),
                            is_near(seat, acknowledged) ? "not answering" : "being filled again");
        }
    }
    const std::size_t fewest = context_.fewest(listed_);
    return late.empty() ? late
           : healthy(acknowledged).size() < fewest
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

void Roster::heard(Seat& seat, const State& durable, bool owes_more, Place acknowledged) {
    const auto now = Clock::now();
    seat.durable = durable;
    if (!seat.required && seat.listed && is_near(seat, acknowledged)) {
        const bool is_fit = !is_late(seat, acknowledged) && now >= seat.barred_until;
        seat.required = is_fit || healthy(acknowledged).size() < context_.fewest(listed_);
    }
    seat.owes_since = owes_more ? std::optional(now) : std::nullopt;
    seat.problem.clear();
}

std::optional<std::vector<Endpoint>> Roster::review(Place acknowledged) {
    for (Seat& seat : seats_) {
        if (seat.required && !seat.recorded && (!seat.listed || is_late(seat, acknowledged))) {
            unseat(seat);
        }
    }
    const std::size_t fewest = context_.fewest(listed_);
    std::vector<Endpoint> set = healthy(acknowledged);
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
