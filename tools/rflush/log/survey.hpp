// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "cursor.hpp"
#include "history.hpp"

#include <set>

/// Checks the copies of a log, and compares them. Nothing here changes a region.
namespace rflush::detail {

/// One replica's records, as far as `header` vouches for them.
struct Copy {
    Endpoint endpoint;
    Source* source = nullptr;
    LogHeader header;
};

/// How a copy relates to a reference.
struct Standing {
    Place end;
    std::uint64_t last_epoch = 0;       ///< of its last record; 0 if it has none
    std::uint64_t agreed = 0;           ///< the position up to which the records are the same
    std::optional<Sequence> difference; ///< the first record that is not the same
    /// No succession of writers, each with an epoch of its own, leaves such a difference.
    bool diverged = false;

    /// Records that are newer than all that a takeover `inherited` can only be its writer's own,
    /// which reach up to `own_end`.
    [[nodiscard]] bool has_unknown(std::uint64_t inherited, std::uint64_t epoch,
                                   Place own_end) const noexcept {
        return last_epoch > inherited && (last_epoch != epoch || end.sequence > own_end.sequence);
    }
};

/// Reads a copy in step with the records of a reference, which has all that was acknowledged.
class Comparison {
public:
    /// The records before `trusted` are known to be the same.
    explicit Comparison(const Copy& copy, Place trusted = {});

    /// Moves on to the place of the reference's next record. False once no more are needed.
    bool reach(Place place);
    /// Takes the reference's record at the place that was last reached.
    void meet(const Record& record);
    /// Checks the rest of the copy. The reference ends at `end`, and has that state epoch.
    Standing finish(Place end, std::uint64_t epoch);

private:
    Record next();

    Cursor cursor_;
    Place head_;
    Place reached_;
    bool exhausted_ = false;
    Standing standing_;
    /// Of the writers that vouch for the records from the difference on, in each of the two.
    std::set<std::uint64_t> own_epochs_;
    std::set<std::uint64_t> reference_epochs_;
};

struct Survey {
    std::size_t source = 0;          ///< the copy that a takeover keeps
    History history;                 ///< the source's, less what any copy has trimmed
    std::vector<Standing> standings; ///< of each copy, against the source
};

/// Reads each copy once. Throws if one is damaged, or has diverged from the source. `known` are
/// places, in order, up to which all have the same records. Those records are not read.
Survey survey(std::span<const Copy> copies, std::span<const Place> known = {});

[[noreturn]] void throw_diverged(std::string_view one, std::string_view other, Sequence from);

/// For a member of the in-sync set that is blank, or older than the set.
Error lost_records(const Endpoint& replica);

/// Whether `problem` may come from a writer that has moved records while they were being read.
bool may_be_a_race(const Error& problem, std::span<const Copy> copies);

/// Throws unless the list has at least one replica, and none twice.
void check_list(const std::vector<Endpoint>& replicas);

/// Throws unless the copy is blank or belongs to the log `id`. The first log sets an empty `id`.
void identify(const Copy& copy, std::optional<std::uint64_t>& id);

/// Runs a step, and names the replica in any failure.
template <class Step>
auto at_replica(const Endpoint& replica, Step step) {
    try {
        return step();
    } catch (const Error& problem) {
        throw ReplicaError(problem, replica);
    }
}

/// compare_replicas(), on sources that are open. It reads their headers.
std::vector<ReplicaReport> compare_copies(std::span<Copy> copies);

} // namespace rflush::detail
