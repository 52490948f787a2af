// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the engine reads records. Any replica that has them will do, so one that is damaged, slow or
// lost is passed over.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

bool Engine::is_late(const Link& link) const noexcept {
    return !link.session.outstanding.empty() &&
           now_ - link.session.heard_at >= options_.replica_timeout;
}

// Once the last writer has been fenced, only a replica that this one has claimed stays as it was.
Link* Engine::choose_holder(const Scan& scan) {
    const std::uint64_t position = scan.place.position;
    const auto merit = [&](const Link& link) {
        const Link::Session& session = link.session;
        const bool has_it = scan.only != 0 ? session.id == scan.only
                                           : link.is_usable() &&
                                                 (session.is_claimed || !takeover_.has_fenced) &&
                                                 link.state().head.position <= position &&
                                                 position < session.agreed;
        return std::tuple(has_it && !session.scrub.damage.contains(position), !is_late(link),
                          &link == takeover_.source, session.agreed);
    };
    Link& best = *std::ranges::max_element(links_, {}, merit);
    return std::get<0>(merit(best)) ? &best : nullptr;
}

void Engine::throw_unreadable(const Scan& scan) {
    for (const Link& link : links_) {
        if (link.session.scrub.damage.contains(scan.place.position) &&
            (scan.only == 0 || scan.only == link.session.id)) {
            throw ReplicaError(damaged_record(link.name(), scan.place.sequence), link.address);
        }
    }
    detail::fail(Errc::peer_lost, "cannot read record {}: no replica that has it answers",
                 scan.place.sequence);
}

void Engine::read_more(Scan& scan, Link& link, std::uint64_t length) {
    const std::uint64_t position = scan.place.position + scan.read->bytes.size();
    length = std::min({length, options_.piece_size, scan.read->until - position});
    for (const Range range : ring_ranges(link.snapshot.header.capacity, position, length)) {
        if (range.length != 0) {
            post(link, {Operation::Kind::read, range}, Outstanding::Purpose::other);
            link.session.outstanding.back().read = scan.read;
            ++scan.read->pending;
        }
    }
}

/// Makes the intact records of a finished read ready. If there are none, it either reads more of
/// the first one, or notes that it is damaged.
void Engine::take_records(Scan& scan, Link& link) {
    std::vector<std::byte>& bytes = scan.read->bytes;
    Place end = scan.place;
    std::uint64_t lacking = 0;
    while (end.position < scan.read->until && lacking == 0) {
        const Bytes rest = Bytes(bytes).subspan(end.position - scan.place.position);
        const std::optional<std::uint64_t> size = checked_size(rest, end, scan.read->until);
        if (!size) {
            break;
        }
        lacking = *size - std::min(*size, rest.size());
        end = lacking == 0 ? Place{end.position + *size, end.sequence + 1} : end;
    }
    if (end == scan.place && lacking != 0) {
        bytes.reserve(bytes.size() + lacking);
        read_more(scan, link, lacking);
        return;
    }
    if (end == scan.place) {
        note_damage(link, end);
    }
    scan.ready = Buffer(std::move(bytes)).part(0, end.position - scan.place.position);
    scan.ready_end = end;
    scan.window = std::min(2 * scan.window, options_.piece_size);
    scan.read.reset();
}

// Space is reused only after a trim. So bytes that have arrived are good if their place is still in
// the log. A replica that is being compared has a log of its own.
bool Engine::fill(Scan& scan, std::uint64_t until) {
    throw_if_ended();
    if (scan.only == 0 && scan.place.position < index_.head().position) {
        throw Trimmed(scan.place.sequence, index_.head());
    }
    Link* link = scan.read ? find(scan.read->connection) : nullptr;
    if (link != nullptr && scan.read->pending == 0) {
        take_records(scan, *link);
    }
    if (!scan.ready.bytes.empty()) {
        return true;
    }
    Link* holder = choose_holder(scan);
    if (scan.read && link != nullptr &&
        !(is_late(*link) && holder != nullptr && !is_late(*holder))) {
        return false;
    }
    if (holder == nullptr) {
        throw_unreadable(scan);
    }
    scan.read = std::make_shared<Scan::Read>(Scan::Read{
        holder->session.id, scan.only != 0 ? until : std::min(until, holder->session.agreed)});
    read_more(scan, *holder, scan.window);
    return false;
}

} // namespace rflush::detail
