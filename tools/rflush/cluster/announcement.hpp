// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/history.hpp"

/// What a coordinated writer tells readers, in bytes of the header that other writers leave alone.
/// No takeover replaces an acknowledged record, so all of it stays true, and may be lost or late.
namespace rflush::detail {

inline constexpr std::uint64_t announcement_offset = header_size;
inline constexpr std::uint64_t signposts_offset = 384;
/// The nearest signpost is at least this far before the acknowledged end, and the next twice that.
inline constexpr std::uint64_t signpost_distance = std::uint64_t{64} << 10;

/// The records before `end` are acknowledged. A replica has them if its state epoch is at least
/// `epoch` and its records reach that far.
struct Acknowledged {
    std::uint64_t epoch = 0;
    Place end;
};

struct StoredPlace {
    Le64 position;
    Le64 sequence;
};

struct Announcement {
    Le64 epoch;
    StoredPlace end;
    Le32 name;     ///< the checksum of the log's name
    Le32 checksum; ///< of the log's identity, and then all the above

    [[nodiscard]] Acknowledged acknowledged() const noexcept {
        return {epoch, {end.position, end.sequence}};
    }
};

struct Signposts {
    std::array<StoredPlace, 32> places;
    Le32 checksum; ///< as an announcement's
};

Announcement encode_announcement(std::uint64_t log_id, std::string_view name,
                                 const Acknowledged& acknowledged) noexcept;
Signposts encode_signposts(std::uint64_t log_id, const History& history, Place end);

/// Nothing if there is none, or it is being written.
std::optional<Announcement> read_announcement(Source& source, std::uint64_t log_id);
/// Oldest first; none if there are none.
std::vector<Place> read_signposts(Source& source, std::uint64_t log_id);
/// The newest place that the header knows, at or before both the record `sequence` and the tail.
Place place_before(Source& source, const LogHeader& header, Sequence sequence);

} // namespace rflush::detail
