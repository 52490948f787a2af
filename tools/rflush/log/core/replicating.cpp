// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How records reach the replicas, and become acknowledged. Catching up is the same loop, with
// records that come from other replicas instead of the backlog.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {
namespace {

/// However many commits there are, followers hear of them at most this often.
constexpr milliseconds commit_index_interval(1);
/// A plain log's hints are written once for this many bytes of records.
constexpr std::uint64_t plain_hint_spacing = std::uint64_t{1} << 20;
/// An idle replica is asked this often whether it is still there.
constexpr milliseconds heartbeat_interval(1000);

bool has_window(const Link::Session& session, std::size_t piece_size) noexcept {
    constexpr std::size_t most_operations = 8;
    return session.outstanding.empty() || (session.outstanding.size() < most_operations &&
                                           session.bytes_in_flight < 2 * piece_size);
}

} // namespace

bool Engine::is_gathering() const noexcept {
    return backlog_.has_open_batch() && !backlog_.is_large() &&
           (are_appends_coming_ ||
            (oldest_awaited_ != 0 && oldest_awaited_ < backlog_.acknowledged().sequence));
}

void Engine::commit() {
    if (const auto end = tracker_.durable_end(lineage_.set.version)) {
        is_established_ = true;
        if (*end > backlog_.acknowledged().position) {
            backlog_.acknowledge(*end, options_.retained);
        }
    }
    if (options_.is_coordinated() && !is_closing_ && !is_gathering() &&
        backlog_.is_worth_sealing()) {
        backlog_.seal();
    }
}

void Engine::replicate(Link& link) {
    check_room_on(link, 0);
    if (!has_current_header(link) && update_header(link)) {
        run_script(link);
        return;
    }
    Link::Session& session = link.session;
    if (!is_closing_ && session.sent < backlog_.sealed().position) {
        send_records(link);
    }
    if (session.copy && session.sent >= backlog_.start().position) {
        session.copy.reset();
    }
    if (!is_closing_ &&
        (session.scrub.pass || options_.scrub_rate != 0 || !session.scrub.damage.empty())) {
        repair(link);
        scrub(link);
    }
    if (is_established_ && (options_.is_coordinated() || is_closing_ ||
                            has_passed_a_multiple(session, plain_hint_spacing))) {
        post_commit_index(link);
    }
}

void Engine::send_records(Link& link) {
    Link::Session& session = link.session;
    while (session.sent < backlog_.sealed().position && has_window(session, options_.piece_size)) {
        std::optional<Backlog::Piece> piece =
            session.sent >= backlog_.start().position
                ? backlog_.piece_at(session.sent, options_.piece_size)
                : copy_from_others(link);
        if (!piece) {
            return;
        }
        const std::uint64_t position =
            std::exchange(session.sent, session.sent + piece->data.bytes.size());
        post_records(link, position, std::move(piece->data), piece->ends_batch);
    }
}

bool Engine::has_current_set(const Link& link) const noexcept {
    const InSyncSet& set = link.snapshot.lineage.set;
    return set.version == lineage_.set.version && set.writer == lineage_.set.writer;
}

bool Engine::has_current_header(const Link& link) const noexcept {
    return has_current_set(link) && link.state().epoch == writer_.epoch &&
           link.state().head == index_.head();
}

/// Whether the acknowledged end has done so since the replica's hints were last written.
bool Engine::has_passed_a_multiple(const Link::Session& session,
                                   std::uint64_t spacing) const noexcept {
    return (session.commit_index ? *session.commit_index : index_.head()).position <
           backlog_.acknowledged().position / spacing * spacing;
}

/// Starts the next change that the replica's header needs. False if it needs none.
bool Engine::update_header(Link& link) {
    // The set comes before any record that could be acknowledged under it.
    if (!has_current_set(link)) {
        store_lineage(link);
        return true;
    }
    State state = link.state();
    state.head = index_.head();
    if (state.tail < state.head.position) {
        state = {0, state.head, state.head.position};
        link.session.sent = std::max(link.session.sent, state.tail);
    }
    // The replica keeps its old epoch until it has every acknowledged record. So a crash on the way
    // does not let it outrank a replica that has more.
    if (state.tail >= backlog_.acknowledged().position) {
        state.epoch = writer_.epoch;
    }
    if (state == link.state()) {
        return false;
    }
    store_state(link, state);
    return true;
}

std::optional<Backlog::Piece> Engine::copy_from_others(Link& link) {
    Link::Session& session = link.session;
    const Place start = index_.before_position(session.sent);
    if (!session.copy || session.copy->place.position < index_.head().position ||
        std::max(session.copy->place.position, session.copy->ready_end.position) < start.position) {
        session.copy = Scan{start};
    }
    Scan& scan = *session.copy;
    for (;; scan.take_all()) {
        if (!fill(scan, backlog_.start().position)) {
            return std::nullopt;
        }
        if (scan.ready_end.position > session.sent) {
            break;
        }
    }
    const std::size_t length =
        std::min(scan.ready_end.position - session.sent, options_.piece_size);
    // Where these records' batches end is not known. A commit in between does no harm only if every
    // later writer will have the rest, as it does once a coordinator has recorded this one's set.
    const bool may_commit = scan.ready_end == backlog_.start() ||
                            (options_.is_coordinated() && stage_ == Stage::leading);
    return Backlog::Piece{scan.ready.part(session.sent - scan.place.position, length),
                          may_commit && session.sent + length == scan.ready_end.position};
}

// The bytes go where the commit word does not yet reach, and take effect when that word is stored.
void Engine::post_records(Link& link, std::uint64_t position, Buffer&& records, bool commits) {
    LogHeader& header = link.snapshot.header;
    const std::size_t size = records.bytes.size();
    const auto [first, wrapped] = ring_ranges(header.capacity, position, size);
    Operation last{Operation::Kind::durable_write, first, std::move(records)};
    if (wrapped.length != 0) {
        post(link, {Operation::Kind::durable_write, first, last.data.part(0, first.length)},
             Outstanding::Purpose::other);
        last.range = wrapped;
        last.data = last.data.part(first.length);
    }
    if (commits) {
        header.state.tail = position + size;
        last.kind = Operation::Kind::commit;
        last.word = encode_commit(header);
        has_changed_ |= header.state.epoch != writer_.epoch;
    }
    post(link, std::move(last),
         commits ? Outstanding::Purpose::update : Outstanding::Purpose::other);
}

// A plain log has no followers, so its hints only shorten a takeover, and are written rarely.
// They are flushed when there is time, so that a power cut does not hide the last records from
// followers.
void Engine::post_commit_index(Link& link) {
    Link::Session& session = link.session;
    const Place end = backlog_.acknowledged();
    const bool index_moves = has_passed_a_multiple(session, RecordIndex::spacing);
    const bool is_news = session.commit_index != end;
    const bool is_idle = session.outstanding.empty() &&
                         (is_closing_ || (options_.is_coordinated() &&
                                          is_due(session.heard_at + heartbeat_interval)));
    const auto write = [&](std::uint64_t offset, Bytes data) {
        post(link, {Operation::Kind::write, {offset, data.size()}, Buffer(data)},
             Outstanding::Purpose::other);
    };
    if (is_news && (is_idle || (has_window(session, options_.piece_size) &&
                                (options_.is_coordinated()
                                     ? is_due(session.commit_index_at + commit_index_interval)
                                     : index_moves)))) {
        if (!session.commit_index || index_moves || is_closing_) {
            write(sparse_index_offset, bytes_of(encode_sparse_index(*log_id_, index_, end)));
        }
        write(commit_index_offset, bytes_of(encode_commit_index(*log_id_, {writer_.epoch, end})));
        session.commit_index = end;
        session.commit_index_at = now_;
        session.commit_index_is_durable = false;
    }
    if (is_idle && !std::exchange(session.commit_index_is_durable, true)) {
        post(link, {Operation::Kind::flush, {commit_index_offset, hints_end - commit_index_offset}},
             Outstanding::Purpose::other);
    } else if (is_idle && !is_closing_) {
        post(link, {Operation::Kind::read, {ring_offset, 1}}, Outstanding::Purpose::other);
    }
}

void Engine::trim(Sequence first) {
    throw_if_ended();
    if (first > index_.head().sequence) {
        check_sequence("trim up to", first, index_.head().sequence,
                       backlog_.acknowledged().sequence - 1);
        trim_.first = std::max(trim_.first, first);
    }
    trim_.problem.reset();
}

// The head moves once the record's position has been found. Each replica follows in
// update_header().
void Engine::advance_trim() {
    const Place end = backlog_.acknowledged();
    const Place start = trim_.first == end.sequence ? end : index_.before_sequence(trim_.first);
    if (!trim_.scan || trim_.scan->place.position < start.position) {
        trim_.scan = Scan{start};
    }
    try {
        for (Scan& scan = *trim_.scan; scan.place.sequence < trim_.first; scan.pop()) {
            if (!fill(scan, end.position)) {
                return;
            }
        }
        index_.trim(trim_.scan->place);
        trim_ = {};
    } catch (const Error& problem) {
        notice("trim", problem.what());
        trim_ = {.problem = problem};
    }
}

bool Engine::is_trimmed_to(Sequence first) const {
    if (trim_.problem && index_.head().sequence < first) {
        throw Error(*trim_.problem);
    }
    return tracker_.all_trimmed_to(first);
}

} // namespace rflush::detail
