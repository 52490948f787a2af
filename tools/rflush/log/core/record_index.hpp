// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "format.hpp"

#include <deque>

namespace rflush::detail {

/// A log's two ends, and a sparse index of the records between them.
class RecordIndex {
public:
    static constexpr std::uint64_t spacing = std::uint64_t{64} << 10;

    explicit RecordIndex(Place head = {}) : entries_{head}, end_(head) {}

    [[nodiscard]] Place head() const noexcept { return entries_.front(); }
    [[nodiscard]] Place end() const noexcept { return end_; }
    /// The bytes between the two.
    [[nodiscard]] std::uint64_t used() const noexcept { return end_.position - head().position; }

    /// Takes whole, encoded records that follow the end.
    void append(Bytes records);
    /// Likewise for one record, which takes `size` bytes of the ring.
    void append_one(std::uint64_t size);
    /// Moves the end on to a later place, over records that it has not seen.
    void skip_to(Place place);
    /// Moves the head on to a place up to the end. An earlier place changes nothing.
    void trim(Place head);

    /// The last entry at or before that record or position, or else the head.
    [[nodiscard]] Place before_sequence(Sequence sequence) const;
    [[nodiscard]] Place before_position(std::uint64_t position) const;
    /// The first entry after that position, or else the end.
    [[nodiscard]] Place after_position(std::uint64_t position) const;

private:
    std::deque<Place> entries_;
    Place end_;
};

} // namespace rflush::detail
