// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "writer.hpp"

#include "../fail.hpp"

#include <random>

namespace rflush::detail {

/// Runs a step on one replica, and lays any failure at that replica's door.
template <class Step>
auto Writer::attempt(Member& member, Step step) {
    try {
        return step();
    } catch (const Error& problem) {
        member.failure.emplace(problem, member.endpoint);
        Store& store = member.replica.store();
        if (problem.code() == Errc::stale_writer) {
            stale_ = problem;
        } else if (const auto claim = store.look_again(claim_offset); claim > epoch_) {
            stale_ = stale_writer(store, epoch_, claim.value_or(0));
        }
        throw_if_stale();
        throw ReplicaError(problem, member.endpoint);
    }
}

/// Posts to all replicas before waiting for any. One's failure does not keep it from the others.
template <class Post>
void Writer::on_all(Post post) {
    const auto each = [&](auto step) {
        for (Member& member : members_) {
            try {
                if (!member.failure) {
                    attempt(member, [&] { step(member.replica); });
                }
            } catch (const ReplicaError&) {
                continue; // kept in the member, and thrown below
            }
        }
    };
    each(post);
    each([](Replica& replica) { replica.store().wait(); });
    throw_if_failed();
}

void Writer::throw_if_stale() const {
    if (stale_) {
        throw Error(*stale_);
    }
}

void Writer::throw_if_failed() const {
    throw_if_stale();
    for (const Member& member : members_) {
        if (member.failure) {
            throw ReplicaError(*member.failure);
        }
    }
}

Writer::Writer(Connect connect, const std::vector<Endpoint>& replicas, std::uint64_t epoch)
    : connect_(std::move(connect)) {
    if (replicas.empty()) {
        fail(invalid_argument(), "cannot open a log without a replica");
    }
    for (const Endpoint& endpoint : replicas) {
        if (std::ranges::count(replicas, endpoint) > 1) {
            fail(invalid_argument(), "cannot open the log: {} is listed twice",
                 to_string(endpoint));
        }
        members_.push_back(join(endpoint));
    }
    // Nothing is changed anywhere until every region has been found fit.
    settle_identity(epoch);
    for (Member& member : members_) {
        attempt(member, [&] { member.replica.claim(epoch_, id_); });
        check_identity(member);
    }
    reconcile();
}

Writer::Member Writer::join(const Endpoint& endpoint) {
    try {
        return {endpoint, Replica(connect_(endpoint))};
    } catch (const Error& problem) {
        throw ReplicaError(problem, endpoint);
    }
}

void Writer::settle_identity(std::uint64_t epoch) {
    const auto claim_of = [](const Member& member) { return member.replica.header().claim; };
    const Member& newest = *std::ranges::max_element(members_, {}, claim_of);
    epoch_ = epoch != 0 ? epoch : claim_of(newest) + 1;
    if (epoch_ <= claim_of(newest)) {
        throw stale_writer(newest.replica.store(), epoch_, claim_of(newest));
    }
    const auto existing = std::ranges::find_if(
        members_, [](const Member& member) { return !member.replica.header().is_blank(); });
    std::random_device random;
    id_ = existing != members_.end() ? existing->replica.header().id
                                     : std::uniform_int_distribution<std::uint64_t>()(random);
    for (const Member& member : members_) {
        check_identity(member);
    }
}

void Writer::check_identity(const Member& member) const {
    if (const LogHeader& header = member.replica.header(); !header.is_blank() && header.id != id_) {
        throw ReplicaError(error(Errc::foreign_region,
                                 "cannot use {} as a replica: it holds another log; if that can "
                                 "go, run 'rdma_flush_client erase --force' on it",
                                 to_string(member.endpoint)),
                           member.endpoint);
    }
}

void Writer::check_room(const Member& member, std::uint64_t more) const {
    const std::uint64_t used = history_.end().position - history_.head().position;
    if (const std::uint64_t capacity = member.replica.header().capacity; used + more > capacity) {
        fail(Errc::log_full,
             "cannot keep {} bytes of records on {}: it has room for {}; trim the log, or offer a "
             "larger region",
             used + more, to_string(member.endpoint), capacity);
    }
}

// Every acknowledged record is on every member of the last writer's set. Those members carry the
// highest epoch in their state, and the longest of them has all that the others have.
void Writer::reconcile() {
    std::vector<History> histories;
    Sequence first = 1;
    for (Member& member : members_) {
        histories.push_back(attempt(member, [&] {
            return History::scan(member.replica.store(), member.replica.header());
        }));
        first = std::max(first, histories.back().head().sequence);
    }
    const auto source = std::ranges::max_element(members_, {}, [](const Member& member) {
        const State& state = member.replica.header().state;
        return std::pair(state.epoch, state.tail);
    });
    history_ = histories[static_cast<std::size_t>(source - members_.begin())];
    synced_ = history_.end();
    // A trim that reached one replica was the caller's wish, and is finished here.
    history_.trim(locate(*source, std::min(first, synced_.sequence)));
    for (const Member& member : members_) {
        check_room(member, 0);
    }
    for (std::size_t i = 0; i < members_.size(); ++i) {
        catch_up(members_[i], histories[i], &*source);
    }
}

// The replica keeps its old epoch, and the records that are right, until it has them all. So a
// crash on the way neither loses what it had nor lets it outrank a replica that has more.
void Writer::catch_up(Member& member, const History& history, Member* source) {
    constexpr std::size_t copy_size = std::size_t{128} << 10;
    Replica& replica = member.replica;
    std::uint64_t position = history_.agrees_until(history, synced_.position);
    const auto commit = [&](std::uint64_t epoch) {
        attempt(member, [&] {
            replica.post_state({epoch, history_.head(), position});
            replica.store().wait();
        });
    };
    if (position < synced_.position) {
        Member& from = source != nullptr ? *source : readable();
        commit(replica.header().state.epoch);
        std::vector<std::byte> records;
        for (Cursor cursor = cursor_at(from, history_.before_position(position));
             !cursor.at_end();) {
            const bool missing = cursor.place().position >= position;
            const Record record = next(from, cursor);
            if (missing) {
                encode_record(record, records);
            }
            if (records.size() >= copy_size || cursor.at_end()) {
                attempt(member, [&] { replica.post_records(position, records); });
                position += records.size();
                records.clear();
            }
        }
    }
    commit(epoch_);
}

Writer::Member& Writer::readable() {
    throw_if_stale();
    const auto found =
        std::ranges::find_if(members_, [](const Member& member) { return !member.failure; });
    if (found == members_.end()) {
        throw_if_failed();
    }
    return *found;
}

Cursor Writer::cursor_at(Member& source, Place start) const {
    return {source.replica.store(), source.replica.header().capacity, start, synced_.position};
}

Record Writer::next(Member& source, Cursor& cursor) {
    return attempt(source, [&] { return cursor.next(); });
}

Place Writer::locate(Member& source, Sequence sequence) {
    if (sequence == synced_.sequence) {
        return synced_;
    }
    Cursor cursor = cursor_at(source, history_.before_sequence(sequence));
    while (cursor.place().sequence < sequence) {
        next(source, cursor);
    }
    return cursor.place();
}

Sequence Writer::stage(std::span<const Bytes> records) {
    throw_if_stale();
    std::uint64_t size = 0;
    for (const Bytes record : records) {
        if (record.size() > record_limit) {
            fail(Errc::out_of_range,
                 "cannot append a record of {} bytes: the limit is {}; split it", record.size(),
                 record_limit);
        }
        size += record_size(record.size());
    }
    for (const Member& member : members_) {
        check_room(member, size);
    }
    for (const Bytes data : records) {
        const Record record{history_.end().sequence, epoch_, data};
        encode_record(record, staged_);
        history_.append(record);
    }
    return history_.end().sequence - 1;
}

// After a failure the survivors get the same bytes at the same place again, which does no harm.
Sequence Writer::sync() {
    throw_if_failed();
    if (!staged_.empty()) {
        on_all([&](Replica& replica) { replica.post_append(synced_.position, staged_); });
        synced_ = history_.end();
        staged_.clear();
    }
    return last();
}

void Writer::read(Sequence from, const RecordVisitor& visit) {
    check_sequence("read from", from, first(), last());
    Member& source = readable();
    for (Cursor cursor = cursor_at(source, history_.before_sequence(from)); !cursor.at_end();) {
        const Record record = next(source, cursor);
        if (record.sequence >= from && !visit(record)) {
            return;
        }
    }
}

void Writer::trim(Sequence first) {
    throw_if_failed();
    if (first <= this->first()) {
        return;
    }
    check_sequence("trim up to", first, this->first(), last());
    history_.trim(locate(readable(), first));
    on_all(
        [&](Replica& replica) { replica.post_state({epoch_, history_.head(), synced_.position}); });
}

void Writer::add(const Endpoint& endpoint) {
    throw_if_stale();
    const auto present = std::ranges::find(members_, endpoint, &Member::endpoint);
    if (present != members_.end() && !present->failure) {
        return;
    }
    Member member = join(endpoint);
    check_identity(member);
    check_room(member, 0);
    Replica& replica = member.replica;
    const History history = attempt(member, [&] {
        if (replica.header().claim > epoch_) {
            throw stale_writer(replica.store(), epoch_, replica.header().claim);
        }
        replica.claim(epoch_, id_);
        return History::scan(replica.store(), replica.header());
    });
    check_identity(member);
    catch_up(member, history, nullptr);
    if (present != members_.end()) {
        *present = std::move(member);
    } else {
        members_.push_back(std::move(member));
    }
}

void Writer::drop(const Endpoint& endpoint) {
    const auto present = std::ranges::find(members_, endpoint, &Member::endpoint);
    if (present == members_.end() || members_.size() == 1) {
        fail(invalid_argument(), "cannot drop {}: {}", to_string(endpoint),
             present == members_.end() ? "it is not a replica of this log"
                                       : "it is the last replica; add it again once it is back");
    }
    members_.erase(present);
}

std::vector<Endpoint> Writer::replicas() const {
    std::vector<Endpoint> endpoints;
    endpoints.reserve(members_.size());
    for (const Member& member : members_) {
        endpoints.push_back(member.endpoint);
    }
    return endpoints;
}

} // namespace rflush::detail
