// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "replica.hpp"
#include "survey.hpp"

namespace rflush::detail {

/// The replication behind a Log, over any kind of Store.
class Writer {
public:
    using Connect = std::function<std::unique_ptr<Store>(const Endpoint&)>;

    /// What a coordinator knows of the log that is to be taken over.
    struct Expected {
        std::optional<std::uint64_t> id;
        std::uint64_t state_epoch; ///< a source with a lower one has lost records
        std::vector<Place> places; ///< as survey()'s `known`
    };

    /// What a writer leaves to another, of the same epoch, that goes on in its place.
    struct Estate {
        std::uint64_t id;
        std::uint64_t epoch;
        std::uint64_t inherited_epoch;
        History history;
        std::vector<Replica> replicas; ///< in the order of replicas()
    };

    Writer(Connect connect, const std::vector<Endpoint>& replicas, std::uint64_t epoch,
           const LogIntent& intent = {}, Expected expected = {});

    /// Nothing may be staged, and no replica may have failed.
    Estate hand_over() &&;

    Sequence stage(std::span<const Bytes> records);
    Sequence sync();
    void read(Sequence from, const RecordVisitor& visit);
    void trim(Sequence first);
    void add(const Endpoint& endpoint);
    void drop(const Endpoint& endpoint);

    [[nodiscard]] std::vector<Endpoint> replicas() const;
    [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_; }
    [[nodiscard]] Sequence first() const noexcept { return history_.head().sequence; }
    [[nodiscard]] Sequence last() const noexcept { return synced_.sequence - 1; }

private:
    struct Member {
        Endpoint endpoint;
        Replica replica;
        std::optional<ReplicaError> failure{};

        [[nodiscard]] Copy copy() const { return {endpoint, &replica.store(), replica.header()}; }
    };

    Member join(const Endpoint& endpoint);
    [[nodiscard]] std::vector<Copy> copies() const;
    void choose_epoch(std::uint64_t epoch);
    std::optional<Survey> survey_unclaimed();
    Survey survey_claimed();
    void check_fit(const Survey& found, const LogIntent& intent) const;
    void check_claim(const Member& member, std::uint64_t highest);
    void claim(Member& member, std::uint64_t highest);
    Standing compare(Member& member);
    void catch_up(Member& member, const Standing& standing, Member* source);

    Member& readable();
    Cursor cursor_at(Member& source, Place start) const;
    Record next(Member& source, Cursor& cursor);
    Place locate(Member& source, Sequence sequence);

    [[noreturn]] void blame(Member& member, const Error& problem,
                            std::optional<std::uint64_t> claim);
    template <class Step>
    auto attempt(Member& member, Step step);
    template <class Post>
    void on_all(Post post);
    void throw_if_stale() const;
    void throw_if_failed() const;

    Connect connect_;
    std::vector<Member> members_;
    Expected expected_;
    std::optional<std::uint64_t> id_;
    std::uint64_t epoch_ = 0;
    std::uint64_t inherited_epoch_ = 0; ///< the source's state epoch at the takeover
    History history_;                   ///< includes what is staged
    Place synced_;
    std::vector<std::byte> staged_;
    std::optional<Error> stale_;
};

} // namespace rflush::detail
