// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

#include <deque>
#include <vector>

namespace rflush::nbd {

/// A copy of some bytes of the region, as they were written or read.
struct Extent {
    Extent() = default;
    Extent(std::uint64_t start, Bytes data) : offset(start), bytes(data.begin(), data.end()) {}

    [[nodiscard]] Range range() const noexcept { return {offset, bytes.size()}; }

    std::uint64_t offset = 0;
    std::vector<std::byte> bytes;
};

/// Samples of what the region holds durably. Regions have no identity, and a restored copy looks
/// like the original, so after a reconnection only the samples show that it is the same.
class Fingerprint {
public:
    /// Takes every write once it is flushed, in the order in which the writes landed.
    void note_write(Extent write);
    /// Takes a read that no unflushed write can have affected, if a blank region would pass so far.
    void note_read(std::uint64_t offset, Bytes data);

    /// Whether the region has all samples. A byte may also be that of an `unflushed` write.
    [[nodiscard]] bool matches(Connection& connection, const std::deque<Extent>& unflushed) const;

private:
    /// Older than all of `latest_`. It keeps some bytes that are not zero through any number of
    /// writes of zeros elsewhere, which a blank region would match.
    Extent anchor_;
    std::deque<Extent> latest_;
};

} // namespace rflush::nbd
