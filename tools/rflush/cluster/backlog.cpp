// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "backlog.hpp"

namespace rflush::detail {

void Backlog::append(std::span<const Bytes> records) {
    std::vector<std::byte> encoded;
    encoded.reserve(space_for(records));
    Sequence sequence = history_.end().sequence;
    for (const Bytes data : records) {
        encode_record({sequence++, epoch_, data}, encoded);
    }
    bytes_.insert(bytes_.end(), encoded.begin(), encoded.end());
    for (const Bytes data : records) {
        history_.append({history_.end().sequence, epoch_, data});
    }
}

// A replica carries commits out one by one, so a stream of small ones would only queue there. At
// half of what is in flight, a steady stream keeps about three on the wire.
bool Backlog::seal(bool more_to_come) {
    const Place end = history_.end();
    const Sequence open = end.sequence - sealed().sequence;
    const Sequence in_flight = sealed().sequence - acknowledged_.sequence;
    const bool is_large = end.position - sealed().position >= piece_size / 2;
    if (open == 0 || (!is_large && (more_to_come || 2 * open < in_flight))) {
        return false;
    }
    seals_.push_back(end);
    return true;
}

Place Backlog::seal_before(std::uint64_t position) const {
    return *std::prev(std::ranges::upper_bound(seals_, position, {}, &Place::position));
}

bool Backlog::copy(std::uint64_t position, std::vector<std::byte>& piece) const {
    const std::uint64_t most = std::min(position + piece_size, sealed().position);
    const std::uint64_t seal = seal_before(most).position;
    const auto at = [&](std::uint64_t where) {
        return bytes_.begin() + static_cast<std::ptrdiff_t>(where - start_);
    };
    piece.assign(at(position), at(seal > position ? seal : most));
    return seal > position;
}

bool Backlog::acknowledge(std::uint64_t position) {
    // With this much at hand, a replica that is catching up can close in on a moving end.
    constexpr std::uint64_t kept = std::uint64_t{4} << 20;
    if (position <= acknowledged_.position || seal_before(position) == acknowledged_) {
        return false;
    }
    acknowledged_ = seal_before(position);
    while (seals_.size() > 1 && seals_[1].position + kept <= acknowledged_.position) {
        seals_.pop_front();
    }
    const std::uint64_t gone = seals_.front().position - start_;
    bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(gone));
    start_ += gone;
    return true;
}

} // namespace rflush::detail
