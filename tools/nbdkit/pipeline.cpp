// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pipeline.hpp"

#include "range_set.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

namespace rflush::nbd {
namespace {

constexpr std::size_t slot_count = 32;
/// Reads leave some slots to writes, and writes to reads.
constexpr std::size_t slots_per_direction = 24;
constexpr std::size_t largest_slot = 64 << 10;
constexpr std::size_t smallest_slot = 4 << 10;
constexpr std::chrono::seconds idle_time{1};

} // namespace

// Data goes through registered slots: a read into nbdkit's own buffer would hold the connection
// until it ends, and registering each buffer would cost more than the copy.
Pipeline::Pipeline(Connection connection, Policy policy, History& history)
    : policy_(policy), slot_size_(largest_slot), connection_(std::move(connection)),
      history_(history), posted_(history.flushed()), landed_(posted_) {
    for (;; slot_size_ /= 2) {
        try {
            staging_.resize(slot_count * slot_size_);
            registration_ = connection_.register_buffer(staging_);
            break;
        } catch (const Error& problem) {
            if (problem.code() != Errc::memlock || slot_size_ == smallest_slot) {
                throw;
            }
        }
    }
    progress();
}

void Pipeline::throw_if_failed() const {
    if (failure_) {
        std::rethrow_exception(failure_);
    }
}

template <class Action>
void Pipeline::locked(Action action) {
    Lock lock(mutex_);
    throw_if_failed();
    try {
        action(lock);
    } catch (...) {
        failure_ = failure_ ? failure_ : std::current_exception();
        for (Waiter& waiter : waiters_) {
            mutex_.wake(waiter.sleeper);
        }
        throw;
    }
}

void Pipeline::progress() {
    try {
        connection_.progress();
    } catch (const Error&) {
        // progress() does not ask the server for the cause. A blocking call does, and throws that
        // more exact error.
        connection_.read(0, {});
        throw;
    }
}

void Pipeline::await_news(Lock& lock) {
    pollfd news{.fd = connection_.fd(), .events = POLLIN, .revents = 0};
    const bool is_gathering = gathering_until_.has_value();
    const std::chrono::nanoseconds time =
        is_gathering ? std::max(*gathering_until_ - Clock::now(), Clock::duration::zero())
                     : policy_.timeout;
    const timespec limit{time / std::chrono::seconds(1), (time % std::chrono::seconds(1)).count()};
    lock.unlock();
    const int ready = ppoll(&news, 1, &limit, nullptr);
    lock.lock();
    throw_if_failed();
    if (ready == 0 && is_gathering) {
        return;
    }
    if (ready == 0) {
        throw Error(Errc::timed_out,
                    fmt::format("the server has not answered for {} s; check it, or raise timeout=",
                                policy_.timeout.count() / 1000));
    }
    progress();
}

void Pipeline::await(Lock& lock, Condition is_done) {
    advance();
    // A near server has often answered by now, and this costs less than a poll of the descriptor.
    if (!is_polled_ && !gathering_until_ && !is_done()) {
        progress();
        advance();
    }
    const auto self = waiters_.emplace(waiters_.end());
    self->is_done = std::move(is_done);
    // If this throws, the waiter stays listed, and locked() wakes the others.
    while (!self->is_done()) {
        if (std::exchange(is_polled_, true)) {
            mutex_.sleep(self->sleeper);
            throw_if_failed();
        } else {
            await_news(lock);
            is_polled_ = false;
            advance();
        }
    }
    waiters_.erase(self);
    // While threads that are done have yet to leave, one of them is left to find the next poller.
    if (!is_polled_ && !waiters_.empty() &&
        std::ranges::none_of(waiters_, [](const Waiter& waiter) { return waiter.is_done(); })) {
        mutex_.wake(waiters_.front().sleeper);
    }
}

/// Takes in what has completed, posts what can be posted, and wakes the threads that are done.
void Pipeline::advance() {
    const Clock::time_point now = Clock::now();
    take_completions(now);
    post_writes(now);
    post_reads();
}

void Pipeline::take_completions(Clock::time_point now) {
    bool has_news = false;
    for (; !transfers_.empty() && connection_.done(transfers_.front().ticket);
         transfers_.pop_front()) {
        if (const Transfer& done = transfers_.front(); done.read != nullptr) {
            std::memcpy(done.destination, done.slot.data(), done.slot.size());
            done.read->missing -= done.slot.size();
            --reads_in_flight_;
        } else {
            landed_ += done.ends_write ? 1 : 0;
        }
        has_news = true;
    }
    if (flush_ && connection_.done(flush_->ticket)) {
        history_.note_flushed(flush_->end);
        flush_.reset();
        gathering_.on_completed(now);
        has_news = true;
    }
    if (!has_news) {
        return;
    }
    last_answer_ = now;
    for (Waiter& waiter : waiters_) {
        if (waiter.is_done()) {
            mutex_.wake(waiter.sleeper);
        }
    }
}

bool Pipeline::has_slot(bool for_read) const noexcept {
    return transfers_.size() < slot_count &&
           (for_read ? reads_in_flight_ : transfers_.size() - reads_in_flight_) <
               slots_per_direction;
}

/// The slot takes as much of `length` as it can.
Pipeline::Transfer& Pipeline::take_slot(std::size_t length) {
    return transfers_.emplace_back(Transfer{MutableBytes(staging_).subspan(
        slots_taken_++ % slot_count * slot_size_, std::min(length, slot_size_))});
}

void Pipeline::post_reads() {
    while (!reads_.empty() && has_slot(true)) {
        Read& read = *reads_.front();
        reads_.pop_front();
        Transfer& piece = take_slot(read.unposted.size());
        ++reads_in_flight_;
        piece.read = &read;
        piece.destination = read.unposted.data();
        piece.ticket = connection_.post_read(read.offset, piece.slot);
        read.offset += piece.slot.size();
        read.unposted = read.unposted.subspan(piece.slot.size());
        if (!read.unposted.empty()) {
            reads_.push_back(&read);
        }
    }
}

// A durable write is held back while a flush is in flight, since it has to wait for the next one
// anyway. All such writes then go out together with that flush.
void Pipeline::post_writes(Clock::time_point now) {
    if (!flush_ && !next_flush_ && to_flush_ > history_.flushed()) {
        gathering_until_ = gathering_.wait_until(now);
        next_flush_ = gathering_until_ ? std::nullopt : std::optional(to_flush_);
    }
    const std::uint64_t end = std::max(to_post_, next_flush_.value_or(0));
    batch_.clear();
    while (posted_ < end && has_slot(false)) {
        const Extent& write = history_.at(posted_);
        Transfer& piece = take_slot(write.bytes.size() - posted_bytes_);
        std::memcpy(piece.slot.data(), &write.bytes[posted_bytes_], piece.slot.size());
        batch_.push_back({write.offset + posted_bytes_, piece.slot});
        posted_bytes_ += piece.slot.size();
        if (posted_bytes_ == write.bytes.size()) {
            piece.ends_write = true;
            posted_bytes_ = 0;
            ++posted_;
        }
    }
    const bool flushes = next_flush_ && posted_ >= *next_flush_;
    if (batch_.empty() && !flushes) {
        return;
    }
    const bool whole = flushes && policy_.flush_region && posted_ - history_.flushed() > 1;
    const Ticket ticket = connection_.post_writes(
        batch_, flushes && !whole ? unflushed_ranges() : std::vector<Range>(), policy_.placement);
    for (std::size_t i = transfers_.size() - batch_.size(); i < transfers_.size(); ++i) {
        transfers_[i].ticket = ticket;
    }
    if (flushes) {
        flush_ = {whole ? connection_.post_flush_region(policy_.placement) : ticket, posted_};
        next_flush_.reset();
        gathering_.on_posted(now);
    }
}

/// Of the writes that are posted.
std::vector<Range> Pipeline::unflushed_ranges() const {
    RangeSet ranges;
    for (std::uint64_t number = history_.flushed(); number < posted_; ++number) {
        ranges.add(history_.at(number).range());
    }
    return ranges.list();
}

void Pipeline::fetch(Lock& lock, std::uint64_t offset, MutableBytes data) {
    Read read{offset, data, data.size()};
    reads_.push_back(&read);
    await(lock, [&] { return read.missing == 0; });
}

void Pipeline::flush_all(Lock& lock) {
    const std::uint64_t end = to_flush_ = history_.end();
    if (end > (flush_ ? flush_->end : history_.flushed())) {
        gathering_.on_request();
    }
    await(lock, [this, end] { return history_.flushed() >= end; });
}

// A server that has gone silent shows only in a request that it does not answer.
void Pipeline::check() {
    locked([&](Lock& lock) {
        if (!waiters_.empty()) {
            return;
        }
        progress();
        advance();
        if (Clock::now() - last_answer_ > idle_time) {
            std::byte any{};
            fetch(lock, 0, {&any, 1});
        }
    });
}

void Pipeline::read(std::uint64_t offset, MutableBytes data) {
    locked([&](Lock& lock) {
        const std::uint64_t flushed = history_.flushed();
        fetch(lock, offset, data);
        if (policy_.holds_region) {
            history_.note_read(offset, data, flushed);
        }
    });
}

void Pipeline::write(std::uint64_t offset, Bytes data, bool durable) {
    locked([&](Lock& lock) {
        for (std::size_t at = 0; at < data.size(); at += largest_slot) {
            const Bytes part = data.subspan(at, std::min(largest_slot, data.size() - at));
            while (history_.cost() + History::cost_of(part.size()) > policy_.most_unflushed) {
                flush_all(lock);
            }
            history_.add(offset + at, part);
        }
        if (durable) {
            flush_all(lock);
            return;
        }
        const std::uint64_t end = to_post_ = history_.end();
        await(lock, [this, end] { return landed_ >= end; });
    });
}

void Pipeline::flush() {
    locked([&](Lock& lock) { flush_all(lock); });
}

} // namespace rflush::nbd
