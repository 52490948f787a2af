// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "source.hpp"

namespace rflush::detail {

/// Walks over committed records, and checks each.
class Cursor {
public:
    Cursor(Source& source, std::uint64_t capacity, Place start, std::uint64_t tail)
        : source_(source), capacity_(capacity), tail_(tail), place_(start) {}

    /// The place of the record that next() returns.
    [[nodiscard]] Place place() const noexcept { return place_; }
    [[nodiscard]] bool at_end() const noexcept { return place_.position >= tail_; }

    /// Throws if the record is damaged. Its bytes last until the next call.
    Record next();
    /// Of the record that next() last returned.
    [[nodiscard]] const RecordHeader& last_header() const noexcept { return last_header_; }
    /// How often it has read from the source. Each time serves many records.
    [[nodiscard]] std::uint64_t reads() const noexcept { return reads_; }

private:
    Source& source_;
    std::uint64_t capacity_;
    std::uint64_t tail_;
    Place place_;
    std::vector<std::byte> window_;
    Bytes ahead_; ///< the part of the window from place_ on
    RecordHeader last_header_{};
    std::uint64_t reads_ = 0;
};

} // namespace rflush::detail
