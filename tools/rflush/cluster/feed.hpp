// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "term.hpp"

namespace rflush::detail {

/// The thread that keeps one replica supplied: it connects, catches the replica up, and passes each
/// batch on. So a replica that is slow or dark holds up nobody but through the roster.
class Feed {
public:
    /// `claimed` is as for enlist(). `replica` is set if the takeover has brought it up to date,
    /// and `stop` ends its connection.
    Feed(Term& term, Seat& seat, bool& claimed, std::optional<Replica> replica = {},
         std::stop_source stop = {});

    [[nodiscard]] Seat& seat() const noexcept { return seat_; }
    /// Lets it end by itself, once the replica has persisted the last announcement.
    void finish();
    void wait_until_finished(const Deadline& deadline) const;

private:
    struct Orders;

    void run(const std::stop_token& stop);
    void supply(const Interrupt& interrupt);
    Orders take_orders();
    void restate(const Orders& orders);
    void copy_from_others(const Orders& orders);
    void send(bool commit);
    void announce(const Acknowledged& acknowledged, bool durably);
    void rest(const Orders& orders, const Interrupt& interrupt);
    void owe();
    void mark();
    void collect();
    [[nodiscard]] Stream& stream() const { return dynamic_cast<Stream&>(replica_->store()); }

    Term& term_;
    Seat& seat_;
    std::optional<Replica> replica_;
    Tap tap_;
    bool& claimed_;
    std::atomic<bool> finishing_ = false;
    Fd finished_ = make_event();

    /// What belongs to one connection.
    struct Session {
        std::uint64_t sent = 0;
        std::deque<State> in_flight{}; ///< what the replica will have at each mark
        Clock::time_point heard = Clock::now();
        std::optional<Place> copied{}; ///< where the last copy from the others ended
        std::optional<Place> announced{};
        Clock::time_point announced_at{};
        bool announcement_is_durable = false;
    } session_;
    std::vector<std::byte> piece_;
    Task task_;
};

} // namespace rflush::detail
