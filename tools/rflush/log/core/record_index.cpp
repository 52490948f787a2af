// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "record_index.hpp"

namespace rflush::detail {

void RecordIndex::append(Bytes records) {
    while (!records.empty()) {
        const std::uint64_t size = record_size(load<RecordHeader>(records).length);
        records = records.subspan(size);
        append_one(size);
    }
}

void RecordIndex::append_one(std::uint64_t size) {
    end_ = {end_.position + size, end_.sequence + 1};
    if (end_.position - entries_.back().position >= spacing) {
        entries_.push_back(end_);
    }
}

void RecordIndex::skip_to(Place place) {
    if (place.position > end_.position) {
        entries_.push_back(end_ = place);
    }
}

void RecordIndex::trim(Place head) {
    if (head.position > this->head().position) {
        entries_.erase(entries_.begin(),
                       std::ranges::upper_bound(entries_, head.position, {}, &Place::position));
        entries_.push_front(head);
    }
}

Place RecordIndex::before_sequence(Sequence sequence) const {
    return *std::prev(std::ranges::upper_bound(entries_, std::max(sequence, head().sequence), {},
                                               &Place::sequence));
}

Place RecordIndex::before_position(std::uint64_t position) const {
    return *std::prev(std::ranges::upper_bound(entries_, std::max(position, head().position), {},
                                               &Place::position));
}

Place RecordIndex::after_position(std::uint64_t position) const {
    const auto next = std::ranges::upper_bound(entries_, position, {}, &Place::position);
    return next != entries_.end() ? *next : end_;
}

} // namespace rflush::detail
