// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "progress.hpp"

#include "../../common/fail.hpp"

namespace rflush::detail {

using Role = Progress::Role;

std::vector<Endpoint> addresses_of(const std::vector<Member>& members) {
    std::vector<Endpoint> addresses(members.size());
    std::ranges::transform(members, addresses.begin(), &Member::address);
    return addresses;
}

std::vector<ReplicaId> ids_of(const std::vector<Member>& members) {
    std::vector<ReplicaId> ids(members.size());
    std::ranges::transform(members, ids.begin(), &Member::id);
    return ids;
}

Progress& ProgressTracker::track(const Member& member) {
    const auto found = std::ranges::find(all_, member, &Progress::member);
    return found != all_.end() ? *found : all_.emplace_back(Progress{.member = member});
}

void ProgressTracker::remove(const std::function<bool(const Progress&)>& is_unused) {
    all_.remove_if([&](const Progress& one) { return !one.is_required() && is_unused(one); });
}

std::optional<std::uint64_t> ProgressTracker::durable_end(std::uint64_t set_version) const {
    std::optional<std::uint64_t> end;
    for (const Progress& one : all_) {
        if (!one.is_required()) {
            continue;
        }
        if (one.durable.epoch != epoch_ || one.stored_set != set_version) {
            return std::nullopt;
        }
        end = std::min(end.value_or(UINT64_MAX), one.durable.tail);
    }
    return end;
}

bool ProgressTracker::all_trimmed_to(Sequence first) const {
    return std::ranges::all_of(all_, [&](const Progress& one) {
        return !one.is_required() || one.durable.head.sequence >= first;
    });
}

// A replica that is away counts too, or it could not come back. One that is leaving does not: an
// operator who sees in the coordinator that a move is over may at once append more than it holds.
const Progress& ProgressTracker::smallest() const {
    return *std::ranges::min_element(
        all_, {}, [](const Progress& one) { return one.is_leaving ? UINT64_MAX : one.capacity; });
}

bool ProgressTracker::has_owed_for(const Progress& progress, milliseconds time) const noexcept {
    return progress.owes_since && now_ - *progress.owes_since >= time;
}

/// Whether appends can wait for it to catch up, without a stall that anybody would notice.
bool ProgressTracker::is_near(const Progress& progress) const noexcept {
    return progress.durable.tail >= backlog_.start().position &&
           progress.durable.tail + 2 * options_.piece_size >= backlog_.acknowledged().position;
}

bool ProgressTracker::is_late(const Progress& progress) const noexcept {
    return has_owed_for(progress, options_.replica_timeout) || !is_near(progress);
}

bool ProgressTracker::is_complete(const Progress& progress) const noexcept {
    return progress.durable.epoch == epoch_ &&
           progress.durable.tail >= backlog_.acknowledged().position;
}

// A replica that has moved is known at two addresses for a while, and counts once.
std::vector<Member> ProgressTracker::healthy() const {
    std::vector<Member> found;
    for (const Progress& one : all_) {
        if (!one.is_required() || !is_complete(one) || is_late(one)) {
            continue;
        }
        const auto twin = std::ranges::find(found, one.member.id, &Member::id);
        if (twin == found.end()) {
            found.push_back(one.member);
        } else if (one.is_connected) {
            *twin = one.member;
        }
    }
    return found;
}

std::string ProgressTracker::why_waiting() const {
    std::string late;
    for (const Progress& one : all_) {
        if (one.role == Role::recorded && is_late(one)) {
            late +=
                fmt::format("{}{} is {}", late.empty() ? "" : ", ", to_string(one.member.address),
                            is_near(one) ? "not answering" : "being filled again");
        }
    }
    const std::size_t fewest = options_.fewest(listed_);
    return late.empty() ? late
           : healthy().size() < fewest
               ? fmt::format("{}, and a record must be on at least {} replica{}", late, fewest,
                             fewest == 1 ? "" : "s")
               : late + ", and the coordinator has not yet recorded a set to go on with";
}

bool ProgressTracker::is_cut_off() const {
    const auto answers = [&](const Progress& one) {
        return one.is_required() && !has_owed_for(one, options_.lease);
    };
    return static_cast<std::size_t>(std::ranges::count_if(all_, answers)) <
           std::min(options_.fewest(listed_), in_sync_.size());
}

void ProgressTracker::heard(Progress& progress, bool owes_more) const {
    if (progress.is_connected && has_owed_for(progress, options_.replica_timeout)) {
        progress.excluded_until = std::max(progress.excluded_until, now_ + std::chrono::seconds(2));
    }
    progress.is_connected = true;
    progress.owes_since = owes_more ? std::optional(now_) : std::nullopt;
}

void ProgressTracker::demote(Progress& progress) const {
    constexpr milliseconds shortest(500);
    constexpr milliseconds longest(30'000);
    const bool left_recently = now_ < progress.excluded_until + longest;
    progress.last_exclusion =
        std::clamp(left_recently ? 2 * progress.last_exclusion : shortest, shortest, longest);
    progress.excluded_until = now_ + progress.last_exclusion;
    progress.role = Role::learner;
}

void ProgressTracker::review_learners() {
    const bool are_needed = healthy().size() < options_.fewest(listed_);
    for (Progress& one : all_) {
        const bool is_fit = one.is_listed && one.is_connected && !is_late(one);
        if (one.role == Role::learner && is_fit && (are_needed || now_ >= one.excluded_until)) {
            one.role = Role::joining;
        } else if (one.role == Role::joining && !is_fit) {
            demote(one);
        }
    }
}

std::optional<std::vector<Member>> ProgressTracker::set_to_record() const {
    const std::size_t fewest = options_.fewest(listed_);
    std::vector<Member> set = healthy();
    // A replica that is no longer listed stands in until a listed one has taken its place.
    for (const Progress& one : all_) {
        if (!one.is_listed && set.size() > std::max(listed_, fewest)) {
            std::erase(set, one.member);
        }
    }
    const bool is_due =
        std::ranges::is_permutation(set, in_sync_) ? has_proposed_ : set.size() >= fewest;
    return is_due ? std::optional(set) : std::nullopt;
}

void ProgressTracker::propose(const std::vector<Member>& set) {
    has_proposed_ = true;
    for (Progress& one : all_) {
        const bool is_in = std::ranges::count(set, one.member) != 0;
        one.role = is_in ? Role::recorded : one.role;
        one.is_leaving = !one.is_listed && !is_in;
    }
}

void ProgressTracker::confirm(const std::vector<Member>& set) {
    has_proposed_ = false;
    in_sync_ = set;
    for (Progress& one : all_) {
        if (one.role == Role::recorded && std::ranges::count(set, one.member) == 0) {
            demote(one);
        }
    }
}

} // namespace rflush::detail
