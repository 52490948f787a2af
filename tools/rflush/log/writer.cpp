// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "writer.hpp"

#include "../common/fail.hpp"

#include <random>

namespace rflush::detail {
namespace {

void check_room(const Replica& replica, std::uint64_t needed) {
    if (const LogHeader& header = replica.header(); needed > header.capacity) {
        fail(Errc::log_full, "cannot keep {} bytes of records on {}: it has room for {}{}", needed,
             replica.store().name(), header.capacity,
             header.is_blank() ? "; offer a larger region"
                               : ", and a log does not grow with its region; trim the log, or "
                                 "list a larger, blank region as one more replica, append "
                                 "nothing, and then leave this one out");
    }
}

bool has_changed(const LogHeader& before, const LogHeader& after) {
    return after.id != before.id || after.state != before.state;
}

} // namespace

/// Lays a failure at one replica's door, unless its `claim` shows that this writer is stale.
void Writer::blame(Member& member, const Error& problem, std::optional<std::uint64_t> claim) {
    member.failure.emplace(problem, member.endpoint);
    if (claim > epoch_) {
        stale_ = stale_writer(member.replica.store(), epoch_, *claim);
    }
    throw_if_stale();
    throw ReplicaError(problem, member.endpoint);
}

/// Runs a step on one replica, and blames it for any failure.
template <class Step>
auto Writer::attempt(Member& member, Step step) {
    try {
        return step();
    } catch (const Error& problem) {
        blame(member, problem, member.replica.store().look_again(claim_offset));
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

Writer::Writer(Connect connect, const std::vector<Endpoint>& replicas, std::uint64_t epoch,
               const LogIntent& intent, Expected expected)
    : connect_(std::move(connect)), expected_(std::move(expected)), id_(expected_.id) {
    check_list(replicas);
    for (const Endpoint& endpoint : replicas) {
        members_.push_back(join(endpoint));
    }
    // A claim stops the last writer, so all that could refuse the takeover is tried first.
    choose_epoch(epoch);
    std::optional<Survey> found = survey_unclaimed();
    if (found) {
        check_fit(*found, intent);
    }
    for (Member& member : members_) {
        const LogHeader before = member.replica.header();
        claim(member, epoch_ - 1);
        if (has_changed(before, member.replica.header())) {
            found.reset();
        }
    }
    if (!found) {
        found = survey_claimed();
        check_fit(*found, intent);
    }
    if (!id_) {
        std::random_device random;
        id_ = std::uniform_int_distribution<std::uint64_t>()(random);
    }
    Member& source = members_[found->source];
    inherited_epoch_ = source.replica.header().state.epoch;
    history_ = std::move(found->history);
    synced_ = history_.end();
    for (std::size_t i = 0; i < members_.size(); ++i) {
        catch_up(members_[i], found->standings[i], &source);
    }
}

Writer::Estate Writer::hand_over() && {
    Estate estate{*id_, epoch_, inherited_epoch_, std::move(history_), {}};
    for (Member& member : members_) {
        estate.replicas.push_back(std::move(member.replica));
    }
    return estate;
}

Writer::Member Writer::join(const Endpoint& endpoint) {
    return {endpoint, at_replica(endpoint, [&] { return Replica(connect_(endpoint)); })};
}

std::vector<Copy> Writer::copies() const {
    std::vector<Copy> all(members_.size());
    std::ranges::transform(members_, all.begin(), &Member::copy);
    return all;
}

void Writer::choose_epoch(std::uint64_t epoch) {
    const auto claim_of = [](const Member& member) { return member.replica.header().claim; };
    const Member& newest = *std::ranges::max_element(members_, {}, claim_of);
    epoch_ = epoch != 0 ? epoch : claim_of(newest) + 1;
    if (epoch_ <= claim_of(newest)) {
        throw stale_writer(newest.replica.store(), epoch_, claim_of(newest));
    }
}

/// Nothing if the last writer keeps moving the records: it must not hold a takeover off for ever.
std::optional<Survey> Writer::survey_unclaimed() {
    for (int tries = 0; tries < 8; ++tries) {
        const std::vector<Copy> all = copies();
        for (const Copy& copy : all) {
            identify(copy, id_);
        }
        try {
            return survey(all, expected_.places);
        } catch (const Error& problem) {
            if (!may_be_a_race(problem, all)) {
                throw;
            }
        }
        for (Member& member : members_) {
            attempt(member, [&] { member.replica.refresh(); });
        }
    }
    return std::nullopt;
}

Survey Writer::survey_claimed() {
    try {
        return survey(copies(), expected_.places);
    } catch (const ReplicaError& problem) {
        Member& member = *std::ranges::find(members_, problem.replica(), &Member::endpoint);
        blame(member, problem, member.replica.store().look_again(claim_offset));
    }
}

void Writer::check_fit(const Survey& found, const LogIntent& intent) const {
    if (const Member& source = members_[found.source];
        source.replica.header().state.epoch < expected_.state_epoch) {
        throw ReplicaError(lost_records(source.endpoint), source.endpoint);
    }
    if (intent.trim) {
        if (!id_) {
            fail(Errc::foreign_region, "cannot trim a log on {}: the region is blank",
                 to_string(members_.front().endpoint));
        }
        const Sequence first = found.history.head().sequence;
        check_sequence("trim up to", std::max(*intent.trim, first), first,
                       found.history.end().sequence - 1);
    }
    const std::uint64_t needed = found.history.used() + space_for(intent.append);
    for (const Member& member : members_) {
        check_room(member.replica, needed);
    }
}

void Writer::check_claim(const Member& member, std::uint64_t highest) {
    identify(member.copy(), id_);
    if (const std::uint64_t claim = member.replica.header().claim; claim > highest) {
        stale_ = stale_writer(member.replica.store(), epoch_, claim);
        throw_if_stale();
    }
}

/// Claims a replica from any writer up to the epoch `highest`, even one that gets there first.
void Writer::claim(Member& member, std::uint64_t highest) {
    for (bool claimed = false; !claimed;) {
        check_claim(member, highest);
        const LogHeader before = member.replica.header();
        try {
            claimed = member.replica.try_claim(epoch_);
        } catch (const Error& problem) {
            // Marking a blank region takes a claim without an epoch, which any writer can cut off.
            const auto claim = member.replica.store().look_again(claim_offset);
            if (claim <= before.claim || claim >= epoch_) {
                blame(member, problem, claim);
            }
            member = join(member.endpoint);
        }
    }
    identify(member.copy(), id_);
}

/// Compares a replica that is to be added with this writer's records, staged ones included.
Standing Writer::compare(Member& member) {
    const State& state = member.replica.header().state;
    Comparison comparison(member.copy());
    const auto wants = [&](Place place) {
        return attempt(member, [&] { return comparison.reach(place); });
    };
    // With no member left to read from, one that this writer filled has to vouch for itself.
    const bool alone =
        state.epoch == epoch_ &&
        std::ranges::all_of(members_, [](const Member& one) { return one.failure.has_value(); });
    if (!alone && synced_ != history_.head()) {
        Member& source = readable();
        const Sequence start = std::clamp(state.head.sequence, first(), synced_.sequence);
        for (Cursor cursor = cursor_at(source, history_.before_sequence(start));
             !cursor.at_end() && wants(cursor.place());) {
            const Record record = next(source, cursor);
            attempt(member, [&] { comparison.meet(record); });
        }
    }
    for (Place place = synced_; place != history_.end() && wants(place);) {
        const Bytes bytes = Bytes(staged_).subspan(place.position - synced_.position);
        const std::uint32_t length = load<RecordHeader>(bytes).length;
        const Record record{place.sequence, epoch_, bytes.subspan(sizeof(RecordHeader), length)};
        attempt(member, [&] { comparison.meet(record); });
        place = {place.position + record_size(length), place.sequence + 1};
    }
    Standing standing = attempt(member, [&] { return comparison.finish(history_.end(), epoch_); });
    if (standing.diverged || standing.has_unknown(inherited_epoch_, epoch_, history_.end())) {
        throw_diverged(to_string(members_.front().endpoint), to_string(member.endpoint),
                       standing.difference.value_or(history_.end().sequence));
    }
    if (alone) {
        standing.agreed = standing.end.position;
    }
    return standing;
}

// The replica keeps its old epoch, and the records that are right, until it has them all. So a
// crash on the way neither loses what it had nor lets it outrank a replica that has more.
void Writer::catch_up(Member& member, const Standing& standing, Member* source) {
    constexpr std::size_t copy_size = std::size_t{128} << 10;
    Replica& replica = member.replica;
    if (replica.header().is_blank()) {
        attempt(member, [&] { replica.create(*id_); });
    }
    const std::uint64_t head = history_.head().position;
    std::uint64_t position = replica.header().state.head.position > head
                                 ? head
                                 : std::clamp(standing.agreed, head, synced_.position);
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
    const std::uint64_t needed = history_.used() + space_for(records);
    for (const Member& member : members_) {
        check_room(member.replica, needed);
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
    check_claim(member, epoch_);
    check_room(member.replica, history_.used());
    const Copy before = member.copy();
    std::optional<Standing> standing;
    try {
        standing = compare(member);
    } catch (const Error& problem) {
        if (!may_be_a_race(problem, {&before, 1})) {
            throw;
        }
        member.failure.reset();
    }
    claim(member, epoch_);
    if (!standing || has_changed(before.header, member.replica.header())) {
        check_room(member.replica, history_.used());
        standing = compare(member);
    }
    catch_up(member, *standing, nullptr);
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
