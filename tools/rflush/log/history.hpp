// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "format.hpp"

#include <deque>

namespace rflush::detail {

/// A summary of a log: which writer wrote which stretch, and where to start looking for a record.
class History {
public:
    explicit History(Place head = {}) : marks_{head}, end_(head) {}

    /// Reads and checks all the records.
    static History scan(Source& source, const LogHeader& header);

    [[nodiscard]] Place head() const noexcept { return marks_.front(); }
    [[nodiscard]] Place end() const noexcept { return end_; }

    void append(const Record& record);
    void trim(Place head);

    /// A record's place at, or shortly before, the record `sequence`.
    [[nodiscard]] Place before_sequence(Sequence sequence) const;
    /// Likewise for a position.
    [[nodiscard]] Place before_position(std::uint64_t position) const;

    /// How far, from this head and up to `limit`, the other log holds the same records. A writer
    /// fills each position once, so records of one epoch at one position are the same record.
    [[nodiscard]] std::uint64_t agrees_until(const History& other, std::uint64_t limit) const;

private:
    struct Run {
        std::uint64_t end;
        std::uint64_t epoch;
    };

    [[nodiscard]] const Run& run_at(std::uint64_t position) const;

    std::deque<Place> marks_;
    std::vector<Run> runs_;
    Place end_;
};

} // namespace rflush::detail
