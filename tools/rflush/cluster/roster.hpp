// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "backlog.hpp"
#include "context.hpp"

#include <list>

namespace rflush::detail {

/// What a writer knows of one replica.
struct Seat {
    Endpoint endpoint;
    Fd bell = make_event(); ///< wakes its feed
    bool asleep = false;    ///< its feed needs the bell

    bool listed = true;
    bool recorded = false; ///< the coordinator has it in the set, or may have
    bool required = false; ///< appends wait for it: it is recorded, or is about to be
    bool leaving = false;  ///< it is not listed, and the last proposal leaves it out
    bool connected = false;

    std::uint64_t capacity = 0; ///< 0 until it is known
    State durable{};
    std::optional<Clock::time_point> owes_since{}; ///< an answer; each one starts this afresh

    /// One that keeps leaving the set would stall appends each time, so it waits ever longer.
    Clock::time_point barred_until{};
    milliseconds last_bar{};
};

/// Decides which replicas appends wait for, and which set the coordinator should have. The set that
/// it has is always among those: that is why a takeover of any one member stops this writer.
class Roster {
public:
    Roster(const Context& context, const Backlog& backlog, std::uint64_t epoch,
           const std::vector<Endpoint>& in_sync);

    /// A seat stays in place until it is removed.
    std::list<Seat>& seats() noexcept { return seats_; }
    void set_list(const std::vector<Endpoint>& replicas);

    /// The last set that is known to have been recorded.
    [[nodiscard]] const std::vector<Endpoint>& in_sync() const noexcept { return in_sync_; }
    /// Whether appends wait for all of these.
    [[nodiscard]] bool may_be_recorded(const std::vector<Endpoint>& set) const;
    /// The replicas to read from, those that are answering first.
    [[nodiscard]] std::vector<Endpoint> sources() const;
    /// The position up to which all that appends wait for have the records.
    [[nodiscard]] std::uint64_t durable_end() const;
    [[nodiscard]] bool all_trimmed_to(Place head) const;
    /// The seat that limits the log's size.
    [[nodiscard]] const Seat& smallest() const;
    [[nodiscard]] std::string why_waiting() const;
    /// Whether too few have answered for as long as a lease lasts.
    [[nodiscard]] bool is_cut_off() const;

    /// Takes a replica's answer.
    void heard(Seat& seat, const State& durable, bool owes_more);
    /// Has appends wait for the replicas outside the set that are nearly up to date, unless late.
    void review_newcomers();

    [[nodiscard]] std::optional<std::vector<Endpoint>> set_to_record() const;
    /// From now on the coordinator may have this set, or any since the last confirm().
    void propose(const std::vector<Endpoint>& set);
    void confirm(const std::vector<Endpoint>& set);

private:
    [[nodiscard]] bool is_near(const Seat& seat) const;
    [[nodiscard]] bool is_late(const Seat& seat) const;
    [[nodiscard]] std::vector<Endpoint> healthy() const;

    const Context& context_;
    const Backlog& backlog_;
    std::uint64_t epoch_;
    std::list<Seat> seats_;
    std::size_t listed_ = 0;
    std::vector<Endpoint> in_sync_;
    bool proposed_ = false;
};

} // namespace rflush::detail
