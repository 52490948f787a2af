// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "steward.hpp"

namespace rflush::detail {

Steward::Steward(Term& term, Victory& victory)
    : term_(term), lease_(std::move(victory.lease)),
      tick_(std::clamp(term.context.options().replica_timeout / 10, milliseconds(1),
                       milliseconds(50))) {
    auto seat = term.lock().roster.seats().begin();
    for (std::size_t i = 0; i < victory.stops.size(); ++i, ++seat) {
        bool& claimed = claimed_[to_string(seat->endpoint)] = true;
        feeds_.emplace_back(term, *seat, claimed, std::move(victory.estate.replicas[i]),
                            victory.stops[i]);
    }
    clock_.emplace("rflush-clock", std::bind_front(&Steward::keep_time, this),
                   std::bind_front(&Term::end, &term));
    task_.emplace(
        "rflush-steward",
        [this](const std::stop_token& stop) {
            try {
                run(stop);
            } catch (const Error& problem) {
                term_.end(problem);
            }
            wind_down();
        },
        std::bind_front(&Term::end, &term));
}

void Steward::run(const std::stop_token& stop) {
    constexpr milliseconds consult_interval(1000);
    const Context& context = term_.context;
    const Interrupt interrupt(stop);
    for (auto consulted = Clock::time_point(); !term_.lock().has_ended();) {
        update_feeds();
        const bool must_record = term_.lock().roster.set_to_record().has_value();
        if (must_record || Clock::now() - consulted >= consult_interval) {
            try {
                consult(stop);
                context.all_clear("coordinator", "the coordinator answers again");
            } catch (const Error& problem) {
                if (is_stop(problem) || problem.code() == Errc::stale_writer) {
                    throw;
                }
                context.notice("coordinator", problem.what());
            }
            consulted = Clock::now();
        }
        interrupt.pause(tick_);
    }
}

// Only a store that succeeds settles the doubt about earlier ones, which may still be on their way:
// they name a revision that has gone by then.
void Steward::consult(const std::stop_token& stop) {
    for (;;) {
        LogFacts facts = load_as_writer(term_.coordinator, term_.epoch, stop);
        start_trim(facts.trim);
        {
            const auto locked = term_.lock();
            if (!locked.roster.may_be_recorded(facts.in_sync)) {
                fail(Errc::stale_writer,
                     "cannot write the log '{}' with epoch {}: the coordinator has an in-sync set "
                     "that this writer does not keep; campaign again",
                     term_.name, term_.epoch);
            }
            locked.roster.set_list(facts.replicas);
            const auto set = locked.roster.set_to_record();
            if (!set) {
                return;
            }
            locked.roster.propose(*set);
            facts.in_sync = *set;
        }
        if (term_.coordinator.store(facts, stop)) {
            term_.lock().roster.confirm(facts.in_sync);
            term_.context.notice("set", "in sync: " + names_of(facts.in_sync));
            return;
        }
    }
}

// Finding the record means reading a replica, which may be the very one that has to be removed.
void Steward::start_trim(Sequence first) {
    if (first <= term_.lock().backlog.history().head().sequence || is_trimming_.exchange(true)) {
        return;
    }
    trim_.emplace(
        "rflush-trim",
        [this, first](const std::stop_token& stop) {
            Tap tap(term_.context, term_.log_id, stop);
            term_.trim(tap, first);
            is_trimming_ = false;
        },
        [this](const Error& problem) {
            term_.context.notice("trim", problem.what());
            is_trimming_ = false;
        });
}

// Only this thread adds and removes seats, so it can walk them without the lock.
void Steward::update_feeds() {
    std::list<Seat>& seats = term_.lock().roster.seats();
    for (auto seat = seats.begin(); seat != seats.end();) {
        const auto feed =
            std::ranges::find_if(feeds_, [&](const Feed& one) { return &one.seat() == &*seat; });
        if (const auto locked = term_.lock(); seat->listed || seat->required) {
            if (feed == feeds_.end()) {
                feeds_.emplace_back(term_, *seat, claimed_[to_string(seat->endpoint)]);
            }
            ++seat;
            continue;
        }
        if (feed != feeds_.end()) {
            feeds_.erase(feed);
        }
        seat = term_.lock().roster.seats().erase(seat);
    }
}

// This has a thread of its own, since the other may wait for the coordinator for seconds on end.
void Steward::keep_time(const std::stop_token& stop) {
    const Context& context = term_.context;
    const Interrupt interrupt(stop);
    for (auto went_on = Clock::now();; interrupt.pause(tick_)) {
        const std::string reason = [&] {
            const auto locked = term_.lock();
            locked.roster.review_newcomers();
            lease_->want(!locked.roster.is_cut_off());
            return locked.roster.why_waiting();
        }();
        // The moment that it takes to remove a replica is not worth a word.
        if (reason.empty()) {
            went_on = Clock::now();
            context.all_clear("appends", "appends go on");
        } else if (Clock::now() - went_on >= milliseconds(250)) {
            context.notice("appends", "appends wait: " + reason);
        }
    }
}

void Steward::wind_down() {
    const Deadline deadline(std::chrono::seconds(3));
    clock_.reset();
    std::ranges::for_each(feeds_, &Feed::finish);
    lease_.reset();
    for (const Feed& feed : feeds_) {
        if (feed.seat().recorded) {
            feed.wait_until_finished(deadline);
        }
    }
    feeds_.clear();
}

} // namespace rflush::detail
