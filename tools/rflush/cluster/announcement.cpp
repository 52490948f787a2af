// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "announcement.hpp"

namespace rflush::detail {
namespace {

static_assert(announcement_offset + sizeof(Announcement) <= signposts_offset);
static_assert(signposts_offset + sizeof(Signposts) <= ring_offset);

template <class Stored>
std::uint32_t checksum_for(std::uint64_t log_id, const Stored& stored) noexcept {
    return crc32c(bytes_of(stored).first(offsetof(Stored, checksum)),
                  crc32c(bytes_of(Le64(log_id))));
}

template <class Stored>
std::optional<Stored> read_checked(Source& source, std::uint64_t offset, std::uint64_t log_id) {
    std::array<std::byte, sizeof(Stored)> bytes{};
    source.read(offset, bytes);
    const auto stored = load<Stored>(bytes);
    return stored.checksum == checksum_for(log_id, stored) ? std::optional(stored) : std::nullopt;
}

} // namespace

Announcement encode_announcement(std::uint64_t log_id, std::string_view name,
                                 const Acknowledged& acknowledged) noexcept {
    const Place end = acknowledged.end;
    Announcement stored{
        acknowledged.epoch, {end.position, end.sequence}, crc32c(as_bytes(name)), 0};
    stored.checksum = checksum_for(log_id, stored);
    return stored;
}

Signposts encode_signposts(std::uint64_t log_id, const History& history, Place end) {
    const std::uint64_t length = end.position - history.head().position;
    Signposts stored{};
    std::uint64_t distance = signpost_distance;
    for (StoredPlace& one : stored.places) {
        const Place place = history.before_position(end.position - std::min(distance, length));
        one = {place.position, place.sequence};
        distance *= 2;
    }
    stored.checksum = checksum_for(log_id, stored);
    return stored;
}

std::optional<Announcement> read_announcement(Source& source, std::uint64_t log_id) {
    return read_checked<Announcement>(source, announcement_offset, log_id);
}

Place place_before(Source& source, const LogHeader& header, Sequence sequence) {
    Place best = header.state.head;
    const auto consider = [&](const StoredPlace& place) {
        if (place.position > best.position && place.position <= header.state.tail &&
            place.sequence <= sequence) {
            best = {place.position, place.sequence};
        }
    };
    // A busy writer often overlaps a read, and the price of giving up is a scan.
    for (int tries = 0; tries < 4; ++tries) {
        if (const auto signposts = read_checked<Signposts>(source, signposts_offset, header.id)) {
            std::ranges::for_each(signposts->places, consider);
            break;
        }
    }
    if (const auto announcement = read_announcement(source, header.id)) {
        consider(announcement->end);
    }
    return best;
}

} // namespace rflush::detail
