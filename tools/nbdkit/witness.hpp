// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

#include <algorithm>
#include <vector>

namespace rflush::nbd {

/// A sample of the latest write. Regions have no names, so this is how one is known again.
class Witness {
public:
    /// Must see every write, in the order in which they land.
    void note(std::uint64_t offset, Bytes data) {
        // A blank region would match zeros, so they replace only a sample that they overwrite.
        const auto start = std::ranges::find_if(data, [](std::byte b) { return b != std::byte{}; });
        if (start != data.end()) {
            offset_ = offset + static_cast<std::uint64_t>(start - data.begin());
            sample_.assign(start, start + std::min(data.end() - start, sample_size));
        } else if (offset < offset_ + sample_.size() && offset_ < offset + data.size()) {
            sample_.clear();
        }
    }

    [[nodiscard]] bool is_in(Connection& connection) const {
        std::vector<std::byte> found(sample_.size());
        connection.read(offset_, found);
        return found == sample_;
    }

private:
    static constexpr std::ptrdiff_t sample_size = 512;

    std::uint64_t offset_ = 0;
    std::vector<std::byte> sample_;
};

} // namespace rflush::nbd
