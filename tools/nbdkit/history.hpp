// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "fingerprint.hpp"

namespace rflush::nbd {

/// What the export has written, as far as a new connection needs it: every write that is not yet
/// flushed, and samples of those that are. Writes are numbered from 0, and land in that order.
class History {
public:
    /// What keeping a write of that length costs, in bytes of memory.
    static constexpr std::uint64_t cost_of(std::size_t length) noexcept { return length + 64; }

    /// The number of the first write that is not flushed, and that of the next to be added.
    [[nodiscard]] std::uint64_t flushed() const noexcept { return flushed_; }
    [[nodiscard]] std::uint64_t end() const noexcept { return flushed_ + unflushed_.size(); }
    [[nodiscard]] std::uint64_t cost() const noexcept { return cost_; }
    /// A write that is not flushed.
    [[nodiscard]] const Extent& at(std::uint64_t number) const {
        return unflushed_[number - flushed_];
    }

    void add(std::uint64_t offset, Bytes data) {
        unflushed_.emplace_back(offset, data);
        cost_ += cost_of(data.size());
    }

    /// Call it once all writes before that number are durable.
    void note_flushed(std::uint64_t number) {
        for (; flushed_ < number; ++flushed_) {
            cost_ -= cost_of(unflushed_.front().bytes.size());
            fingerprint_.note_write(std::move(unflushed_.front()));
            unflushed_.pop_front();
        }
    }

    /// Takes a finished read, and what flushed() was when that read began.
    void note_read(std::uint64_t offset, Bytes data, std::uint64_t flushed_before) {
        if (flushed_before == end()) {
            fingerprint_.note_read(offset, data);
        }
    }

    /// Whether the region is, as far as the samples show, the one that got the flushed writes.
    [[nodiscard]] bool matches(Connection& connection) const {
        return fingerprint_.matches(connection, unflushed_);
    }

private:
    std::deque<Extent> unflushed_;
    std::uint64_t flushed_ = 0;
    std::uint64_t cost_ = 0;
    Fingerprint fingerprint_;
};

} // namespace rflush::nbd
