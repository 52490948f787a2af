// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>

#include <algorithm>
#include <map>
#include <vector>

namespace rflush::nbd {

/// Ranges of the region. Those that overlap, or nearly touch, become one.
class RangeSet {
public:
    /// Writing this much back from a CPU's cache costs about as much as one more FLUSH.
    static constexpr std::uint64_t gap = 16 << 10;

    void add(Range range) {
        std::uint64_t begin = range.offset;
        std::uint64_t end = range.offset + range.length;
        auto near = by_end_.lower_bound(begin - std::min(begin, gap));
        for (; near != by_end_.end() && near->second <= end + gap; near = by_end_.erase(near)) {
            begin = std::min(begin, near->second);
            end = std::max(end, near->first);
        }
        by_end_.emplace_hint(near, end, begin);
    }

    [[nodiscard]] std::vector<Range> list() const {
        std::vector<Range> ranges;
        ranges.reserve(by_end_.size());
        for (const auto& [end, begin] : by_end_) {
            ranges.push_back({begin, end - begin});
        }
        return ranges;
    }

private:
    std::map<std::uint64_t, std::uint64_t> by_end_; ///< maps each range's end to its beginning
};

} // namespace rflush::nbd
