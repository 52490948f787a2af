// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pipeline.hpp"

#include <fmt/format.h>
#include <poll.h>

#include <cstring>
#include <deque>

namespace rflush::nbd {
namespace {

constexpr std::size_t slot_count = 32;
constexpr std::size_t slots_per_request = 8;
constexpr std::size_t largest_slot = 64 << 10;
constexpr std::size_t smallest_slot = 4 << 10;
/// With more unflushed ranges than this, the plugin starts a flush by itself.
constexpr std::size_t most_ranges = 4096;
constexpr std::chrono::seconds idle_time{1};

} // namespace

// Data goes through registered slots: a read into nbdkit's own buffer would hold the connection
// until it ends, and registering each buffer would cost more than the copy.
Pipeline::Pipeline(Connection connection, Policy policy, Fingerprint fingerprint)
    : policy_(policy), connection_(std::move(connection)), fingerprint_(std::move(fingerprint)) {
    std::size_t size = largest_slot;
    for (;; size /= 2) {
        try {
            staging_.resize(slot_count * size);
            registration_ = connection_.register_buffer(staging_);
            break;
        } catch (const Error& problem) {
            if (problem.code() != Errc::memlock || size == smallest_slot) {
                throw;
            }
        }
    }
    for (std::size_t slot = 0; slot < slot_count; ++slot) {
        free_slots_.push_back(MutableBytes(staging_).subspan(slot * size, size));
    }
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
        slot_freed_.notify_all();
        for (Waiter& waiter : waiters_) {
            waiter.wake.notify_one();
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

void Pipeline::take_completions(Lock& lock, Ticket ticket) {
    progress();
    for (Waiter& waiter : waiters_) {
        if (connection_.done(waiter.ticket)) {
            waiter.wake.notify_one();
        }
    }
    if (connection_.done(ticket)) {
        return;
    }
    pollfd news{.fd = connection_.fd(), .events = POLLIN, .revents = 0};
    lock.unlock();
    const int ready = poll(&news, 1, static_cast<int>(policy_.timeout.count()));
    lock.lock();
    if (ready == 0) {
        throw Error(Errc::timed_out,
                    fmt::format("the server has not answered for {} s; check it, or raise timeout=",
                                policy_.timeout.count() / 1000));
    }
}

void Pipeline::await(Lock& lock, Ticket ticket) {
    const auto self = waiters_.emplace(waiters_.end());
    self->ticket = ticket;
    // If this throws, the waiter stays listed, and locked() wakes the others.
    while (!connection_.done(ticket)) {
        throw_if_failed();
        if (self == waiters_.begin()) {
            take_completions(lock, ticket);
        } else {
            self->wake.wait(lock);
        }
    }
    const bool polled = self == waiters_.begin();
    waiters_.erase(self);
    if (polled && !waiters_.empty()) {
        waiters_.front().wake.notify_one();
    }
}

/// Moves `size` bytes in pieces. Both callbacks get a piece's position and its slot.
template <class Post, class Finish>
void Pipeline::transfer(Lock& lock, std::size_t size, Post post, Finish finish) {
    struct Piece {
        std::size_t at;
        MutableBytes slot;
        std::size_t length;
        Ticket ticket;
    };
    std::deque<Piece> in_flight;
    for (std::size_t at = 0; at < size || !in_flight.empty();) {
        // Only a request that holds no slot waits for one, so they cannot block each other.
        slot_freed_.wait(lock,
                         [&] { return failure_ || !in_flight.empty() || !free_slots_.empty(); });
        throw_if_failed();
        if (at < size && in_flight.size() < slots_per_request && !free_slots_.empty()) {
            const MutableBytes slot = free_slots_.back();
            free_slots_.pop_back();
            const std::size_t length = std::min(slot.size(), size - at);
            in_flight.push_back({at, slot, length, post(at, slot.first(length))});
            at += length;
        } else {
            const Piece& oldest = in_flight.front();
            await(lock, oldest.ticket);
            finish(oldest.at, oldest.slot.first(oldest.length));
            free_slots_.push_back(oldest.slot);
            slot_freed_.notify_one();
            in_flight.pop_front();
        }
    }
    last_answer_ = Clock::now();
}

void Pipeline::fetch(Lock& lock, std::uint64_t offset, MutableBytes data) {
    transfer(
        lock, data.size(),
        [&](std::size_t at, MutableBytes slot) { return connection_.post_read(offset + at, slot); },
        [&](std::size_t at, Bytes slot) { std::memcpy(&data[at], slot.data(), slot.size()); });
}

// After an idle time, a read checks the connection before the next write. A lost server is then
// noticed while no write is at risk, and the export can reconnect.
void Pipeline::probe_if_idle(Lock& lock) {
    if (all_flushed() && Clock::now() - last_answer_ > idle_time) {
        std::byte any{};
        fetch(lock, 0, {&any, 1});
    }
}

void Pipeline::check() {
    locked([&](Lock& lock) {
        if (waiters_.empty()) {
            progress();
            probe_if_idle(lock);
        }
    });
}

void Pipeline::read(std::uint64_t offset, MutableBytes data) {
    locked([&](Lock& lock) {
        // A write that overlaps the read in time could make the sample stale.
        const std::uint64_t finished_writes = begun_writes_ - unfinished_writes_;
        fetch(lock, offset, data);
        if (policy_.holds_region && fingerprint_.empty() && begun_writes_ == finished_writes) {
            fingerprint_.note(offset, data);
        }
    });
}

void Pipeline::write(std::uint64_t offset, Bytes data, bool durable) {
    const auto post = [&](std::size_t at, MutableBytes slot) {
        std::memcpy(slot.data(), &data[at], slot.size());
        fingerprint_.note(offset + at, slot);
        if (durable && slot.size() == data.size()) {
            return connection_.post_durable_write(offset, slot, policy_.placement);
        }
        const Ticket written = connection_.post_write(offset + at, slot);
        return durable && at + slot.size() == data.size()
                   ? connection_.post_flush({offset, data.size()}, policy_.placement)
                   : written;
    };
    locked([&](Lock& lock) {
        probe_if_idle(lock);
        ++begun_writes_;
        ++unfinished_writes_;
        transfer(lock, data.size(), post, [](std::size_t, Bytes) {});
        if (!durable) {
            unflushed_.add({offset, data.size()});
        }
        --unfinished_writes_;
        if (unflushed_.size() > most_ranges) {
            post_flushes();
        }
    });
}

void Pipeline::post_flushes() {
    if (policy_.flush_region && unflushed_.size() > 1) {
        last_flush_ = connection_.post_flush_region(policy_.placement);
    } else {
        unflushed_.for_each(
            [&](Range range) { last_flush_ = connection_.post_flush(range, policy_.placement); });
    }
    unflushed_.clear();
}

// This waits even if it posts nothing, since another thread may have posted the flush of our
// writes.
void Pipeline::flush() {
    locked([&](Lock& lock) {
        post_flushes();
        await(lock, last_flush_);
    });
}

bool Pipeline::all_flushed() const noexcept {
    return unfinished_writes_ == 0 && unflushed_.size() == 0 && connection_.done(last_flush_);
}

std::optional<Fingerprint> Pipeline::fingerprint_if_flushed() {
    const Lock lock(mutex_);
    return all_flushed() ? std::optional(fingerprint_) : std::nullopt;
}

} // namespace rflush::nbd
