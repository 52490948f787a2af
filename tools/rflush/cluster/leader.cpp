// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "leader.hpp"

namespace rflush::detail {
namespace {

std::uint64_t room_in(const Term::Locked& locked) {
    const std::uint64_t capacity = locked.roster.smallest().capacity;
    return capacity - std::min(capacity, locked.backlog.history().used());
}

/// Returns the last record's number.
Sequence stage(const Term::Locked& locked, std::span<const Bytes> records) {
    locked.throw_if_ended();
    if (const std::uint64_t needed = space_for(records); needed > room_in(locked)) {
        fail(Errc::log_full,
             "cannot append {} bytes of records: {} has room for {} more; trim the log, or move it "
             "to larger regions",
             needed, to_string(locked.roster.smallest().endpoint), room_in(locked));
    }
    locked.backlog.append(records);
    return locked.backlog.history().end().sequence - 1;
}

} // namespace

Leader::Leader(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options, Dial dial)
    : coordinator_(checked(std::move(coordinator))), context_(options, std::move(dial)) {
    Victory victory = campaign(context_, *coordinator_);
    term_.emplace(context_, *coordinator_, victory);
    on_stop_.emplace(options.stop, [this] { term_->end(stopped()); });
    steward_.emplace(*term_, victory);
}

Sequence Leader::append(std::span<const Bytes> records) {
    auto locked = term_->lock();
    const Sequence last = stage(locked, records);
    locked.await(last, Deadline(milliseconds::max()));
    return last;
}

AppendTicket Leader::post_append(std::span<const Bytes> records) {
    constexpr std::uint64_t most_waiting = std::uint64_t{64} << 20;
    const auto locked = term_->lock();
    const std::uint64_t waiting =
        locked.backlog.history().end().position - locked.backlog.acknowledged().position;
    if (waiting >= most_waiting && !locked.has_ended()) {
        fail(std::make_error_code(std::errc::resource_unavailable_try_again),
             "cannot post an append: {} bytes wait to be acknowledged; wait for an earlier ticket",
             waiting);
    }
    return {term_->epoch, stage(locked, records)};
}

bool Leader::wait(AppendTicket ticket, milliseconds timeout) {
    auto locked = term_->lock();
    if (ticket.sequence != 0 && (ticket.epoch != term_->epoch ||
                                 ticket.sequence >= locked.backlog.history().end().sequence)) {
        fail(invalid_argument(),
             "cannot wait for record {} of epoch {}: that ticket is not this writer's",
             ticket.sequence, ticket.epoch);
    }
    return locked.await(ticket.sequence, Deadline(timeout));
}

Sequence Leader::progress() {
    auto locked = term_->lock();
    locked.take_news();
    return locked.backlog.acknowledged().sequence - 1;
}

std::string Leader::why_waiting() {
    return term_->lock().roster.why_waiting();
}

std::unique_ptr<Tap> Leader::borrow_tap() {
    const std::scoped_lock lock(spare_mutex_);
    return spare_tap_ ? std::move(spare_tap_)
                      : std::make_unique<Tap>(context_, term_->log_id, context_.options().stop);
}

void Leader::return_tap(std::unique_ptr<Tap> tap) {
    const std::scoped_lock lock(spare_mutex_);
    spare_tap_.swap(tap);
}

void Leader::read(Sequence from, const RecordVisitor& visit) {
    std::unique_ptr<Tap> tap = borrow_tap();
    Place place = term_->locate(*tap, from, "read from");
    const Acknowledged until = term_->lock().acknowledged();
    while (place != until.end && visit(tap->next(place, until))) {
    }
    return_tap(std::move(tap));
}

void Leader::trim(Sequence first) {
    std::unique_ptr<Tap> tap = borrow_tap();
    const Place head = term_->trim(*tap, first);
    return_tap(std::move(tap));
    term_->lock().await_trim(head);
}

std::uint64_t Leader::free_space() {
    return room_in(term_->lock());
}

} // namespace rflush::detail
