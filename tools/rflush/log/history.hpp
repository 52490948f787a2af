// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "format.hpp"

#include <deque>

namespace rflush::detail {

/// A summary of a log: its two ends, and where to start looking for a record.
class History {
public:
    explicit History(Place head = {}) : marks_{head}, end_(head) {}

    [[nodiscard]] Place head() const noexcept { return marks_.front(); }
    [[nodiscard]] Place end() const noexcept { return end_; }
    /// The bytes between the two.
    [[nodiscard]] std::uint64_t used() const noexcept { return end_.position - head().position; }

    void append(const Record& record);
    /// Moves the end on to a later place, over records that it has not seen.
    void skip_to(Place place);
    void trim(Place head);

    /// A record's place at or before the record `sequence`: shortly before, unless it was skipped.
    [[nodiscard]] Place before_sequence(Sequence sequence) const;
    /// Likewise for a position.
    [[nodiscard]] Place before_position(std::uint64_t position) const;

private:
    std::deque<Place> marks_;
    Place end_;
};

} // namespace rflush::detail
