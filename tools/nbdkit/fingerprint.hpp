// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

#include <algorithm>
#include <deque>
#include <vector>

namespace rflush::nbd {

/// Samples of the region's contents: of the latest writes or, if there are none, of a read. Regions
/// have no identity, so after a reconnection the samples show whether it is the same region.
class Fingerprint {
public:
    /// Call it for every write, in the order in which the writes land.
    void note(std::uint64_t offset, Bytes data) {
        std::erase_if(samples_, [&](const Sample& old) {
            return offset < old.offset + old.bytes.size() && old.offset < offset + data.size();
        });
        // Skip leading zeros, which a blank region would match too.
        const auto start = std::ranges::find_if(data, [](std::byte b) { return b != std::byte{}; });
        if (start != data.end()) {
            samples_.push_back({offset + static_cast<std::uint64_t>(start - data.begin()),
                                {start, start + std::min(data.end() - start, sample_size)}});
        }
        if (samples_.size() > most_samples) {
            samples_.pop_front();
        }
    }

    [[nodiscard]] bool empty() const noexcept { return samples_.empty(); }

    [[nodiscard]] bool matches(Connection& connection) const {
        return std::ranges::all_of(samples_, [&](const Sample& sample) {
            std::vector<std::byte> found(sample.bytes.size());
            connection.read(sample.offset, found);
            return found == sample.bytes;
        });
    }

private:
    struct Sample {
        std::uint64_t offset;
        std::vector<std::byte> bytes;
    };

    static constexpr std::ptrdiff_t sample_size = 512;
    static constexpr std::size_t most_samples = 16;

    std::deque<Sample> samples_;
};

} // namespace rflush::nbd
