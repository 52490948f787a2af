// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "backlog.hpp"
#include "options.hpp"

#include <list>

namespace rflush::detail {

/// A replica at one address. One that turns up at another address joins the set anew.
struct Member {
    ReplicaId id = 0;
    Endpoint address;

    bool operator==(const Member&) const = default;
};

/// What the writer knows of one replica, across connections.
struct Progress {
    enum class Role : std::uint8_t {
        learner,  ///< appends do not wait for it
        joining,  ///< they do, so that it stays up to date until it is recorded
        recorded, ///< the coordinator has it in the set, or may have
    };

    [[nodiscard]] bool is_required() const noexcept { return role != Role::learner; }

    Member member;
    std::uint64_t capacity = 0;
    Role role = Role::learner;
    bool is_listed = true;
    bool is_leaving = false; ///< it is not listed, and the last proposal leaves it out
    bool is_connected = false;

    State durable{};
    std::uint64_t stored_set = 0; ///< the version of this writer's set that it has made durable
    /// When the oldest unanswered request was sent, or the connection was lost. Answers reset it.
    std::optional<Time> owes_since{};

    /// A replica that keeps leaving the set would stall appends each time, so it waits ever longer.
    Time excluded_until{};
    milliseconds last_exclusion{};
};

/// Decides which replicas appends wait for, and which set the coordinator should have. That set is
/// always among those replicas, which is why fencing any one of its members stops this writer.
class ProgressTracker {
public:
    /// All four must outlive it.
    ProgressTracker(const EngineOptions& options, const Backlog& backlog,
                    const std::uint64_t& epoch, const Time& now)
        : options_(options), backlog_(backlog), epoch_(epoch), now_(now) {}

    /// Finds it, or adds it as a learner. It stays in place until remove().
    Progress& track(const Member& member);
    /// Forgets the learners that `is_unused` picks.
    void remove(const std::function<bool(const Progress&)>& is_unused);
    void set_listed_count(std::size_t count) noexcept { listed_ = count; }

    /// The last set that is known to have been recorded.
    [[nodiscard]] const std::vector<Member>& in_sync() const noexcept { return in_sync_; }
    /// The commit rule: the position up to which every required replica has made the records
    /// durable, under this writer's epoch and the set of that version. Nothing if one has not.
    [[nodiscard]] std::optional<std::uint64_t> durable_end(std::uint64_t set_version) const;
    [[nodiscard]] bool all_trimmed_to(Sequence first) const;
    /// The replica that limits the log's size.
    [[nodiscard]] const Progress& smallest() const;
    /// Whether it has every acknowledged record, and this writer's epoch that says so.
    [[nodiscard]] bool is_complete(const Progress& progress) const noexcept;
    [[nodiscard]] std::string why_waiting() const;
    /// Whether too few have answered for as long as a lease lasts.
    [[nodiscard]] bool is_cut_off() const;

    /// Notes an answer of the replica's.
    void heard(Progress& progress, bool owes_more) const;
    /// Lets learners that are nearly up to date join, and sends those that fall behind back.
    void review_learners();

    [[nodiscard]] std::optional<std::vector<Member>> set_to_record() const;
    /// From now on the coordinator may have this set, or any since the last confirm().
    void propose(const std::vector<Member>& set);
    void confirm(const std::vector<Member>& set);

private:
    [[nodiscard]] bool has_owed_for(const Progress& progress, milliseconds time) const noexcept;
    [[nodiscard]] bool is_near(const Progress& progress) const noexcept;
    [[nodiscard]] bool is_late(const Progress& progress) const noexcept;
    [[nodiscard]] std::vector<Member> healthy() const;
    void demote(Progress& progress) const;

    const EngineOptions& options_;
    const Backlog& backlog_;
    const std::uint64_t& epoch_;
    const Time& now_;
    std::list<Progress> all_;
    std::size_t listed_ = 0;
    std::vector<Member> in_sync_;
    bool has_proposed_ = false;
};

std::vector<Endpoint> addresses_of(const std::vector<Member>& members);
std::vector<ReplicaId> ids_of(const std::vector<Member>& members);

} // namespace rflush::detail
