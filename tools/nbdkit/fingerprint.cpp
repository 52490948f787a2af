// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "fingerprint.hpp"

#include <algorithm>
#include <cstring>

namespace rflush::nbd {
namespace {

constexpr std::size_t most_samples = 16;
constexpr std::size_t longest_read_sample = 64 << 10;

bool is_blank(Bytes bytes) noexcept {
    return bytes.empty() || (bytes[0] == std::byte{} &&
                             std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

/// The part of `other` that lies within `sample`, and where in the sample it starts.
std::pair<std::size_t, Bytes> overlap(const Extent& sample, const Extent& other) noexcept {
    const std::uint64_t begin = std::max(sample.offset, other.offset);
    const std::uint64_t end =
        std::min(sample.offset + sample.bytes.size(), other.offset + other.bytes.size());
    if (begin >= end) {
        return {};
    }
    return {begin - sample.offset, Bytes(other.bytes).subspan(begin - other.offset, end - begin)};
}

void overwrite(Extent& sample, const Extent& later) {
    const auto [start, bytes] = overlap(sample, later);
    std::ranges::copy(bytes, sample.bytes.data() + start);
}

// An unflushed write may have survived whole, in part or not at all, so each byte is judged alone.
bool is_in_region(const Extent& sample, Connection& connection,
                  const std::deque<Extent>& unflushed) {
    std::vector<std::byte> found(sample.bytes.size());
    connection.read(sample.offset, found);
    for (const Extent& write : unflushed) {
        const auto [start, bytes] = overlap(sample, write);
        for (std::size_t i = 0; i < bytes.size(); ++i) {
            if (found[start + i] == bytes[i]) {
                found[start + i] = sample.bytes[start + i];
            }
        }
    }
    return found == sample.bytes;
}

} // namespace

void Fingerprint::note_write(Extent write) {
    latest_.push_back(std::move(write));
    if (latest_.size() <= most_samples) {
        return;
    }
    if (is_blank(latest_.front().bytes)) {
        overwrite(anchor_, latest_.front());
    } else {
        anchor_ = std::move(latest_.front());
    }
    latest_.pop_front();
}

void Fingerprint::note_read(std::uint64_t offset, Bytes data) {
    data = data.first(std::min(data.size(), longest_read_sample));
    if (is_blank(anchor_.bytes) && !is_blank(data)) {
        anchor_ = {offset, data};
    }
}

bool Fingerprint::matches(Connection& connection, const std::deque<Extent>& unflushed) const {
    const auto is_found = [&](Extent sample) {
        for (const Extent& write : latest_) {
            overwrite(sample, write);
        }
        return is_in_region(sample, connection, unflushed);
    };
    return is_found(anchor_) && std::ranges::all_of(latest_, is_found);
}

} // namespace rflush::nbd
