// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "replica_reader.hpp"

namespace rflush::detail {

void ReplicaReader::hang_up() noexcept {
    cursor_.reset();
    source_.reset();
}

void ReplicaReader::use(std::vector<Endpoint> replicas) {
    const auto present =
        replicas_.empty() ? replicas.end() : std::ranges::find(replicas, replicas_[0]);
    must_move_ |= present == replicas.end();
    std::ranges::rotate(replicas, present);
    replicas_ = std::move(replicas);
}

void ReplicaReader::on_replica(const std::function<void(Source&)>& step) {
    if (std::exchange(must_move_, false)) {
        hang_up();
    }
    // A connection that has lain idle may have ended, which says nothing of its replica.
    for (std::size_t left = replicas_.size() + (source_ ? 1 : 0); left-- > 0;) {
        try {
            if (!source_) {
                source_ = context_.connect(replicas_[0], failed_rounds_, stop_);
            }
            step(*source_);
            failed_rounds_ = 0;
            return;
        } catch (const Trimmed&) {
            cursor_.reset();
            throw;
        } catch (const Error& problem) {
            hang_up();
            std::ranges::rotate(replicas_, replicas_.begin() + 1);
            if (left == 0 || is_stop(problem)) {
                ++failed_rounds_;
                throw;
            }
        }
    }
    fail(Errc::peer_lost, "cannot read the log: no other replica is in sync");
}

LogHeader ReplicaReader::header_of(Source& source, std::uint64_t epoch) const {
    const LogHeader header = read_header(source);
    if (header.is_blank() || header.id != log_id_ || header.state.epoch < epoch) {
        fail(Errc::remote_failure,
             "cannot read the log on {}: it has been erased or replaced, or has fallen behind",
             source.name());
    }
    return header;
}

// Only acknowledged records are trimmed, so the head stands in for a commit index that is missing.
CommitIndex ReplicaReader::commit_index(std::uint64_t set_epoch) {
    CommitIndex found;
    on_replica([&](Source& source) {
        if (const auto stored = read_commit_index(source, log_id_)) {
            found = *stored;
        } else {
            const State state = header_of(source, set_epoch).state;
            found = {state.epoch, state.head};
        }
    });
    return found;
}

LogHeader ReplicaReader::check(Source& source, Place place, const CommitIndex& until) const {
    const LogHeader header = header_of(source, until.epoch);
    if (header.state.head.position > place.position) {
        throw Trimmed(place.sequence, header.state.head);
    }
    if (header.state.tail < until.end.position) {
        fail(Errc::remote_failure, "cannot read the log on {}: it has fallen behind",
             source.name());
    }
    return header;
}

// A reader that may not write to the coordinator still reads on, and the scrub finds the record.
void ReplicaReader::report_damage(Sequence sequence) {
    const DamageReport report{replicas_[0], sequence};
    const std::string name = to_string(report.replica);
    context_.notice(
        "damage on " + name,
        fmt::format("record {} is damaged on {}; trying another replica", sequence, name));
    problem_of([&] {
        change_facts(coordinator_, log_id_, stop_, [&](LogFacts& facts) {
            std::erase_if(facts.damaged,
                          [&](const DamageReport& old) { return old.replica == report.replica; });
            facts.damaged.push_back(report);
        });
    });
}

// Space is reused only after a trim. So a read was good if the header still has its place
// afterwards.
Record ReplicaReader::next(Place& place, const CommitIndex& until) {
    Record record;
    const auto step = [&](Source& source) {
        if (!cursor_ || cursor_->place() != place || cursor_->at_end()) {
            cursor_.emplace(source, check(source, place, until).capacity, place,
                            until.end.position);
        }
        const std::uint64_t reads = cursor_->reads();
        try {
            record = cursor_->next();
        } catch (const Error& problem) {
            if (problem.code() == Errc::damaged) {
                check(source, place, until);
                report_damage(place.sequence);
            }
            throw;
        }
        if (cursor_->reads() != reads) {
            check(source, place, until);
        }
    };
    on_replica(std::ref(step));
    reached_ = place = cursor_->place();
    return record;
}

void ReplicaReader::skip(Place& place, Sequence sequence, const CommitIndex& until) {
    if (reached_.sequence > place.sequence && reached_.sequence <= sequence) {
        place = reached_;
    }
    while (place.sequence < sequence) {
        try {
            next(place, until);
        } catch (const Trimmed& trimmed) {
            if (trimmed.head.sequence > sequence) {
                throw Trimmed(sequence, trimmed.head);
            }
            place = trimmed.head;
        }
    }
}

} // namespace rflush::detail
