// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tap.hpp"

#include "../log/survey.hpp"

namespace rflush::detail {

Trimmed::Trimmed(Sequence wanted, Place head)
    : Error(error(Errc::out_of_range, "cannot read from record {}: the log starts at record {}",
                  wanted, head.sequence)),
      head(head) {}

void Tap::hang_up() noexcept {
    cursor_.reset();
    stream_.reset();
}

void Tap::use(std::vector<Endpoint> replicas) {
    const auto present =
        replicas_.empty() ? replicas.end() : std::ranges::find(replicas, replicas_[0]);
    must_move_ |= present == replicas.end();
    std::ranges::rotate(replicas, present);
    replicas_ = std::move(replicas);
}

void Tap::on_replica(const std::function<void(Source&)>& step) {
    if (std::exchange(must_move_, false)) {
        hang_up();
    }
    // A connection that has lain idle may have ended, which says nothing of its replica.
    for (std::size_t left = replicas_.size() + (stream_ ? 1 : 0); left-- > 0;) {
        try {
            if (!stream_) {
                stream_ = context_.connect(replicas_[0], failed_rounds_, stop_);
            }
            step(*stream_);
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

LogHeader Tap::header_of(Source& source, std::uint64_t epoch) const {
    const LogHeader header = read_header(source);
    if (header.is_blank() || header.id != log_id_ || header.state.epoch < epoch) {
        fail(Errc::remote_failure,
             "cannot read the log on {}: it has been erased or replaced, or has fallen behind",
             source.name());
    }
    return header;
}

// Only acknowledged records are trimmed, so the head stands in for an announcement that is missing.
Acknowledged Tap::announced(std::uint64_t set_epoch) {
    Acknowledged found;
    on_replica([&](Source& source) {
        if (const auto announcement = read_announcement(source, log_id_)) {
            found = announcement->acknowledged();
        } else {
            const State state = header_of(source, set_epoch).state;
            found = {state.epoch, state.head};
        }
    });
    return found;
}

LogHeader Tap::check(Source& source, Place place, const Acknowledged& until) const {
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

// Space is reused only after a trim, so the header vouches for a read that came before it.
Record Tap::next(Place& place, const Acknowledged& until) {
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

void Tap::skip(Place& place, Sequence sequence, const Acknowledged& until) {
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
