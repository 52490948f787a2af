// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "feed.hpp"

#include "enlist.hpp"

namespace rflush::detail {
namespace {

/// However many commits there are, readers hear of them at most this often.
constexpr milliseconds announcement_interval(1);
/// An idle replica is asked this often whether it is still there.
constexpr milliseconds idle_interval(1000);

} // namespace

struct Feed::Orders {
    Place head;
    Acknowledged acknowledged;
    bool ends_batch = false; ///< of the piece, if there is one
    bool must_copy = false;  ///< the next records have left the backlog
};

Feed::Feed(Term& term, Seat& seat, bool& claimed, std::optional<Replica> replica,
           std::stop_source stop)
    : term_(term), seat_(seat), replica_(std::move(replica)),
      tap_(term.context, term.log_id, stop.get_token()), claimed_(claimed),
      task_("rflush-feed", std::bind_front(&Feed::run, this), std::bind_front(&Term::end, &term),
            std::move(stop)) {}

void Feed::finish() {
    finishing_ = true;
    eventfd_write(seat_.bell.get(), 1);
}

void Feed::wait_until_finished(const Deadline& deadline) const {
    wait_readable(finished_.get(), deadline);
}

void Feed::run(const std::stop_token& stop) {
    const Interrupt interrupt(stop);
    const std::unique_ptr<Fd, void (*)(Fd*)> at_end(&finished_,
                                                    [](Fd* fd) { eventfd_write(fd->get(), 1); });
    for (unsigned int failures = 0; !finishing_;) {
        const auto started = Clock::now();
        try {
            if (!replica_) {
                owe();
                replica_.emplace(term_.context.connect(seat_.endpoint, failures, stop));
                enlist(term_, seat_, *replica_, tap_, claimed_, stop);
                const std::string name = to_string(seat_.endpoint);
                term_.context.all_clear(name, name + " is back");
            }
            supply(interrupt);
        } catch (const Trimmed&) {
            replica_.reset(); // while it was being compared
        } catch (const Error& problem) {
            const bool had_worked = session_.heard - started > idle_interval;
            replica_.reset();
            if (is_stop(problem) || problem.code() == Errc::stale_writer) {
                throw;
            }
            owe();
            {
                const auto locked = term_.lock();
                seat_.connected = false;
            }
            term_.context.notice(to_string(seat_.endpoint), problem.what());
            // The first new try comes at once: a takeover looks like any other lost connection.
            failures = had_worked ? 0 : failures + 1;
            const milliseconds longest(is_passing(problem) ? 500 : 5000);
            if (!finishing_) {
                pause_for(std::min(milliseconds(100) * failures * failures, longest), stop);
            }
            failures = std::min(failures, 8 + failures % 4);
        }
    }
}

void Feed::supply(const Interrupt& interrupt) {
    stream().start_streaming(term_.context.options().connection.timeout);
    session_ = {.sent = replica_->header().state.tail};
    mark();
    collect();
    while (!finishing_ || !session_.announcement_is_durable || !session_.in_flight.empty() ||
           session_.announced != term_.lock().backlog.acknowledged()) {
        const Orders orders = take_orders();
        const State& state = replica_->header().state;
        if (state.head != orders.head ||
            (state.epoch != term_.epoch && state.tail >= orders.acknowledged.end.position)) {
            restate(orders);
        } else if (orders.must_copy) {
            copy_from_others(orders);
        } else if (!piece_.empty()) {
            send(orders.ends_batch);
        } else {
            rest(orders, interrupt);
        }
        if (session_.announced != orders.acknowledged.end &&
            Clock::now() >= session_.announced_at + announcement_interval) {
            announce(orders.acknowledged, false);
        }
        collect();
    }
}

// The head comes with the piece, which fits only behind that head.
Feed::Orders Feed::take_orders() {
    const auto locked = term_.lock();
    check_room_for(locked.backlog, *replica_);
    Orders orders{locked.backlog.history().head(), locked.acknowledged()};
    piece_.clear();
    orders.must_copy = session_.sent < locked.backlog.start();
    if (!orders.must_copy) {
        orders.ends_batch = locked.backlog.copy(session_.sent, piece_);
    }
    seat_.asleep = piece_.empty();
    if (!piece_.empty() && !seat_.owes_since) {
        seat_.owes_since = Clock::now();
    }
    return orders;
}

// The replica keeps its old epoch until it has every acknowledged record. The new state is waited
// for, since what follows may reuse the old one's slot and records.
void Feed::restate(const Orders& orders) {
    State state = replica_->header().state;
    state.head = orders.head;
    if (state.tail < state.head.position) {
        session_.sent = state.tail = state.head.position;
    }
    if (state.tail >= orders.acknowledged.end.position) {
        state.epoch = term_.epoch;
    }
    owe();
    replica_->post_state(state);
    mark();
    stream().wait();
}

void Feed::copy_from_others(const Orders& orders) {
    const std::uint64_t tail = replica_->header().state.tail;
    Place place;
    {
        const auto locked = term_.lock();
        if (locked.backlog.history().head() != orders.head) {
            return;
        }
        const bool goes_on = session_.copied && session_.copied->position == tail;
        place = goes_on ? *session_.copied : locked.backlog.history().before_position(tail);
        std::vector<Endpoint> others = locked.roster.sources();
        std::erase(others, seat_.endpoint);
        tap_.use(std::move(others));
    }
    try {
        while (place != orders.acknowledged.end && piece_.size() < Backlog::piece_size) {
            const bool missing = place.position >= tail;
            const Record record = tap_.next(place, orders.acknowledged);
            if (missing) {
                encode_record(record, piece_);
            }
        }
    } catch (const Trimmed&) {
        return; // the next orders have the new head
    }
    session_.copied = place;
    session_.sent = tail;
    owe();
    send(true);
}

void Feed::send(bool commit) {
    if (commit) {
        replica_->post_append(session_.sent, piece_);
    } else {
        replica_->post_records(session_.sent, piece_);
    }
    session_.sent += piece_.size();
    mark();
}

void Feed::announce(const Acknowledged& acknowledged, bool durably) {
    const Place end = acknowledged.end;
    owe();
    if (!session_.announced ||
        session_.announced->position / signpost_distance != end.position / signpost_distance) {
        const Signposts signposts = [&] {
            const auto locked = term_.lock();
            return encode_signposts(term_.log_id, locked.backlog.history(),
                                    locked.backlog.acknowledged());
        }();
        stream().post_write(signposts_offset, bytes_of(signposts));
    }
    stream().post_write(announcement_offset,
                        bytes_of(encode_announcement(term_.log_id, term_.name, acknowledged)));
    if (durably) {
        stream().flush(
            {announcement_offset, signposts_offset + sizeof(Signposts) - announcement_offset});
    }
    mark();
    session_.announced = end;
    session_.announced_at = Clock::now();
    session_.announcement_is_durable = durably;
}

// Readers would do without a flush of the announcement, but after a power cut they would miss the
// last records until the next takeover.
void Feed::rest(const Orders& orders, const Interrupt& interrupt) {
    const bool is_idle = session_.in_flight.empty();
    const milliseconds timeout = term_.context.options().connection.timeout;
    const auto silence = std::chrono::floor<milliseconds>(Clock::now() - session_.heard);
    const bool is_news = session_.announced != orders.acknowledged.end;
    if (!is_idle && silence >= timeout) {
        fail(Errc::timed_out, "lost the connection to {}: no answer for {} ms",
             to_string(seat_.endpoint), timeout.count());
    }
    if (is_idle && (finishing_ || silence >= idle_interval)) {
        if (is_news || !session_.announcement_is_durable) {
            announce(orders.acknowledged, true);
        } else {
            owe();
            read_header(stream());
            mark();
        }
        return;
    }
    std::array fds{pollfd{.fd = stream().fd(), .events = POLLIN, .revents = 0},
                   pollfd{.fd = seat_.bell.get(), .events = POLLIN, .revents = 0},
                   interrupt.entry()};
    wait_for(fds, Deadline(is_news ? announcement_interval
                                   : (is_idle ? idle_interval : timeout) - silence));
    if (fds[1].revents != 0) {
        consume(seat_.bell);
    }
    if (fds[2].revents != 0) {
        throw stopped();
    }
}

void Feed::owe() {
    const auto locked = term_.lock();
    if (!seat_.owes_since) {
        seat_.owes_since = Clock::now();
    }
}

void Feed::mark() {
    if (session_.in_flight.empty()) {
        session_.heard = Clock::now();
    }
    stream().mark();
    session_.in_flight.push_back(replica_->header().state);
}

void Feed::collect() {
    std::deque<State>& in_flight = session_.in_flight;
    if (const auto count = static_cast<std::ptrdiff_t>(stream().take_marks()); count != 0) {
        const State durable = *(in_flight.begin() + count - 1);
        in_flight.erase(in_flight.begin(), in_flight.begin() + count);
        session_.heard = Clock::now();
        const auto locked = term_.lock();
        seat_.asleep = false;
        locked.roster.heard(seat_, durable, !in_flight.empty());
    }
}

} // namespace rflush::detail
