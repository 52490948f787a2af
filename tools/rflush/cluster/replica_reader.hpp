// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/cursor.hpp"
#include "context.hpp"

namespace rflush::detail {

/// Reads acknowledged records from one replica after another, as they fail.
class ReplicaReader {
public:
    /// It reports damaged records to the user and, through the coordinator, to the writer.
    ReplicaReader(const Context& context, Coordinator& coordinator, std::uint64_t log_id)
        : context_(context), coordinator_(coordinator), log_id_(log_id),
          stop_(context.options().stop) {}

    /// The replicas to read from. It stays with one for as long as that is among them.
    /// It does not wait.
    void use(std::vector<Endpoint> replicas);

    /// Runs a step that only reads. Throws the last failure once each replica has had its turn.
    void on_replica(const std::function<void(Source&)>& step);
    /// Throws unless it is the header of this log, with at least that state epoch.
    [[nodiscard]] LogHeader header_of(Source& source, std::uint64_t epoch) const;

    /// What a member of the set that was recorded in `set_epoch` knows to be acknowledged.
    CommitIndex commit_index(std::uint64_t set_epoch);
    /// The record at `place`, which it moves on. The bytes last until the next call.
    Record next(Place& place, const CommitIndex& until);
    /// Moves `place` on to the record `sequence`, past any that are trimmed meanwhile.
    void skip(Place& place, Sequence sequence, const CommitIndex& until);

private:
    LogHeader check(Source& source, Place place, const CommitIndex& until) const;
    void report_damage(Sequence sequence);
    void hang_up() noexcept;

    const Context& context_;
    Coordinator& coordinator_;
    std::uint64_t log_id_;
    std::stop_token stop_;
    std::vector<Endpoint> replicas_; ///< the one in use comes first
    bool must_move_ = false;
    std::unique_ptr<Source> source_;
    std::optional<Cursor> cursor_;
    Place reached_; ///< by the last next(), so that reading in pages costs no more than at once
    unsigned int failed_rounds_ = 0;
};

} // namespace rflush::detail
