// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cursor.hpp"

#include <utility>

namespace rflush::detail {

// The window doubles, so that one record costs a short read and a scan costs few.
Record Cursor::next() {
    constexpr std::uint64_t least = 4096;
    constexpr std::uint64_t most = std::uint64_t{256} << 10;
    while (const std::optional<std::uint64_t> size = checked_size(ahead_, place_, tail_)) {
        if (*size <= ahead_.size()) {
            last_header_ = load<RecordHeader>(ahead_);
            place_ = {place_.position + *size, place_.sequence + 1};
            return decode_record(std::exchange(ahead_, ahead_.subspan(*size)));
        }
        const std::uint64_t wanted = std::clamp<std::uint64_t>(2 * window_.size(), least, most);
        ahead_ = {};
        window_.resize(std::min(tail_ - place_.position, std::max(*size, wanted)));
        read_ring(source_, capacity_, place_.position, window_);
        ++reads_;
        ahead_ = window_;
    }
    throw damaged_record(source_.name(), place_.sequence);
}

} // namespace rflush::detail
