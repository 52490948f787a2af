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

// Each stands at the last multiple but one of its distance. So when it moves on, the next one takes
// its place or needs none, and a writer that inherits only the signposts can keep them all up.
Signposts encode_signposts(std::uint64_t log_id, const History& history, Place end) {
    Signposts stored{};
    std::uint64_t distance = signpost_distance;
    for (StoredPlace& one : stored.places) {
        const std::uint64_t multiple = (std::max(end.position, distance) / distance - 1) * distance;
        const Place place = history.before_position(std::max(multiple, history.head().position));
        one = {place.position, place.sequence};
        distance *= 2;
    }
    stored.checksum = checksum_for(log_id, stored);
    return stored;
}

std::optional<Announcement> read_announcement(Source& source, std::uint64_t log_id) {
    return read_checked<Announcement>(source, announcement_offset, log_id);
}

// A busy writer often overlaps a read, and the price of giving up is a scan.
std::vector<Place> read_signposts(Source& source, std::uint64_t log_id) {
    std::vector<Place> places;
    for (int tries = 0; tries < 4 && places.empty(); ++tries) {
        if (const auto signposts = read_checked<Signposts>(source, signposts_offset, log_id)) {
            for (const StoredPlace& place : signposts->places) {
                places.push_back({place.position, place.sequence});
            }
        }
    }
    std::ranges::reverse(places);
    return places;
}

Place place_before(Source& source, const LogHeader& header, Sequence sequence) {
    std::vector<Place> places = read_signposts(source, header.id);
    if (const auto announcement = read_announcement(source, header.id)) {
        places.push_back(announcement->acknowledged().end);
    }
    Place best = header.state.head;
    for (const Place place : places) {
        if (place.position > best.position && place.position <= header.state.tail &&
            place.sequence <= sequence) {
            best = place;
        }
    }
    return best;
}

} // namespace rflush::detail
