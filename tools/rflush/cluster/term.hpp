// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "backlog.hpp"
#include "campaign.hpp"
#include "roster.hpp"
#include "tap.hpp"

#include <condition_variable>
#include <set>

namespace rflush::detail {

/// One writer's time in office: all that its callers, its feeds and its steward share. Nobody waits
/// for a replica, the coordinator or the user while holding its lock.
class Term {
public:
    /// Holds the lock. When it lets go, all that the changes allow is acknowledged, sealed and
    /// woken.
    class Locked {
    public:
        explicit Locked(Term& term)
            : backlog(term.backlog_), roster(term.roster_), term_(term), lock_(term.mutex_) {}
        Locked(const Locked&) = delete;
        Locked& operator=(const Locked&) = delete;
        ~Locked();

        [[nodiscard]] Acknowledged acknowledged() const noexcept {
            return {term_.epoch, backlog.acknowledged()};
        }
        [[nodiscard]] bool has_ended() const noexcept { return term_.ended_.has_value(); }
        void throw_if_ended() const;
        /// Waits for the record to be acknowledged. False if it is not in time.
        bool await(Sequence sequence, const Deadline& deadline);
        /// Waits until no takeover can bring back the records before `head`.
        void await_trim(Place head);
        /// Throws if the term has ended, and nothing was acknowledged since the last call.
        void take_news();

        Backlog& backlog;
        Roster& roster;

    private:
        /// True if those who wait should look again.
        bool settle();

        Term& term_;
        std::unique_lock<std::mutex> lock_;
    };

    Term(const Context& context, Coordinator& coordinator, const Victory& victory);

    Locked lock() { return Locked(*this); }
    /// The place of an acknowledged record, or of the one after the last.
    Place locate(Tap& tap, Sequence sequence, std::string_view action);
    /// Moves the head up to `first`, and returns it. The replicas follow.
    Place trim(Tap& tap, Sequence first);
    /// Callers get the first such cause from now on.
    void end(const Error& cause);

    /// Readable from when more is acknowledged or the term ends, until take_news().
    [[nodiscard]] int news_fd() const noexcept { return news_.get(); }

    const Context& context;
    Coordinator& coordinator;
    const std::string name;
    const std::uint64_t log_id;
    const std::uint64_t epoch;
    const std::uint64_t inherited_epoch;

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    Backlog backlog_;
    Roster roster_;
    std::optional<Error> ended_;
    std::multiset<Sequence> awaited_;
    std::size_t trims_awaited_ = 0;
    Place head_; ///< as the feeds were last woken for
    Fd news_;
    Place reported_;
};

} // namespace rflush::detail
