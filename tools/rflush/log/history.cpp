// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "history.hpp"

#include "cursor.hpp"

namespace rflush::detail {

History History::scan(Source& source, const LogHeader& header) {
    History history(header.state.head);
    for (Cursor cursor(source, header.capacity, header.state.head, header.state.tail);
         !cursor.at_end();) {
        history.append(cursor.next());
    }
    return history;
}

void History::append(const Record& record) {
    constexpr std::uint64_t mark_distance = std::uint64_t{64} << 10;
    end_ = {end_.position + record_size(record.data.size()), record.sequence + 1};
    if (end_.position - marks_.back().position >= mark_distance) {
        marks_.push_back(end_);
    }
    if (runs_.empty() || runs_.back().epoch != record.epoch) {
        runs_.push_back({.end = 0, .epoch = record.epoch});
    }
    runs_.back().end = end_.position;
}

void History::trim(Place head) {
    while (!marks_.empty() && marks_.front().position <= head.position) {
        marks_.pop_front();
    }
    marks_.push_front(head);
}

Place History::before_sequence(Sequence sequence) const {
    return *std::prev(std::ranges::upper_bound(marks_, sequence, {}, &Place::sequence));
}

Place History::before_position(std::uint64_t position) const {
    return *std::prev(std::ranges::upper_bound(marks_, position, {}, &Place::position));
}

const History::Run& History::run_at(std::uint64_t position) const {
    return *std::ranges::upper_bound(runs_, position, {}, &Run::end);
}

std::uint64_t History::agrees_until(const History& other, std::uint64_t limit) const {
    std::uint64_t point = head().position;
    if (other.head().position > point) {
        return point;
    }
    limit = std::min(limit, other.end_.position);
    while (point < limit && run_at(point).epoch == other.run_at(point).epoch) {
        point = std::min({limit, run_at(point).end, other.run_at(point).end});
    }
    return point;
}

} // namespace rflush::detail
