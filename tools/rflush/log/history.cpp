// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "history.hpp"

namespace rflush::detail {

void History::append(const Record& record) {
    constexpr std::uint64_t mark_distance = std::uint64_t{64} << 10;
    end_ = {end_.position + record_size(record.data.size()), record.sequence + 1};
    if (end_.position - marks_.back().position >= mark_distance) {
        marks_.push_back(end_);
    }
}

void History::skip_to(Place place) {
    if (place.position > end_.position) {
        marks_.push_back(end_ = place);
    }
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

} // namespace rflush::detail
