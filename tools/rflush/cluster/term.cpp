// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "term.hpp"

namespace rflush::detail {

Term::Term(const Context& context, Coordinator& coordinator, const Victory& victory)
    : context(context), coordinator(coordinator), name(coordinator.log_name()),
      log_id(victory.estate.id), epoch(victory.estate.epoch),
      inherited_epoch(victory.estate.inherited_epoch), backlog_(victory.estate.history, epoch),
      roster_(context, backlog_, epoch, victory.facts.in_sync), news_(make_event()),
      reported_(backlog_.acknowledged()) {
    auto replica = victory.estate.replicas.begin();
    for (Seat& seat : roster_.seats()) {
        seat.capacity = replica->header().capacity;
        seat.durable = replica++->header().state;
    }
    roster_.set_list(victory.facts.replicas);
}

Place Term::locate(Tap& tap, Sequence sequence, std::string_view action) {
    Acknowledged until;
    Place place;
    {
        const auto locked = lock();
        locked.throw_if_ended();
        const History& history = locked.backlog.history();
        until = locked.acknowledged();
        check_sequence(action, sequence, history.head().sequence, until.end.sequence - 1);
        place = sequence == until.end.sequence ? until.end : history.before_sequence(sequence);
        tap.use(locked.roster.sources());
    }
    tap.skip(place, sequence, until);
    return place;
}

Place Term::trim(Tap& tap, Sequence first) {
    std::optional<Place> place;
    try {
        place = locate(tap, first, "trim up to");
    } catch (const Error& problem) {
        if (problem.code() != Errc::out_of_range ||
            first > lock().backlog.history().head().sequence) {
            throw;
        }
    }
    const auto locked = lock();
    if (place) {
        locked.backlog.trim(*place);
    }
    return locked.backlog.history().head();
}

void Term::end(const Error& cause) {
    const std::scoped_lock lock(mutex_);
    if (!ended_) {
        ended_ = cause;
        eventfd_write(news_.get(), 1);
        changed_.notify_all();
    }
}

Term::Locked::~Locked() {
    const bool wake = settle();
    lock_.unlock();
    if (wake) {
        term_.changed_.notify_all();
    }
}

bool Term::Locked::settle() {
    const Place before = backlog.acknowledged();
    const bool advanced = backlog.acknowledge(roster.durable_end());
    if (advanced && before == term_.reported_) {
        eventfd_write(term_.news_.get(), 1);
    }
    // Threads that are about to return are likely to append again, and can share the next commit.
    const bool returning =
        !term_.awaited_.empty() && *term_.awaited_.begin() < backlog.acknowledged().sequence;
    const bool sealed = !term_.ended_ && backlog.seal(returning);
    const Place head = backlog.history().head();
    if (std::exchange(term_.head_, head) != head || sealed || advanced) {
        for (Seat& seat : roster.seats()) {
            if (std::exchange(seat.asleep, false)) {
                eventfd_write(seat.bell.get(), 1);
            }
        }
    }
    return (advanced && returning) || term_.trims_awaited_ != 0;
}

void Term::Locked::throw_if_ended() const {
    if (term_.ended_) {
        throw Error(*term_.ended_);
    }
}

bool Term::Locked::await(Sequence sequence, const Deadline& deadline) {
    const auto done = [&] { return sequence < backlog.acknowledged().sequence; };
    if (settle()) {
        term_.changed_.notify_all();
    }
    const auto entry = term_.awaited_.insert(sequence);
    while (!done() && !term_.ended_ && deadline.left() != 0) {
        term_.changed_.wait_for(lock_, milliseconds(deadline.left()));
    }
    term_.awaited_.erase(entry);
    if (!done()) {
        throw_if_ended();
    }
    return done();
}

void Term::Locked::await_trim(Place head) {
    if (settle()) {
        term_.changed_.notify_all();
    }
    ++term_.trims_awaited_;
    term_.changed_.wait(lock_, [&] { return term_.ended_ || roster.all_trimmed_to(head); });
    --term_.trims_awaited_;
    if (!roster.all_trimmed_to(head)) {
        throw_if_ended();
    }
}

void Term::Locked::take_news() {
    if (std::exchange(term_.reported_, backlog.acknowledged()) == backlog.acknowledged()) {
        throw_if_ended();
    }
    if (!term_.ended_) {
        consume(term_.news_);
    }
}

} // namespace rflush::detail
