// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "messages.hpp"
#include "record_index.hpp"

namespace rflush::detail {

/// The newest records, on their way to the replicas. Appends join an open batch until it is sealed,
/// and a replica commits only whole batches.
class Backlog {
public:
    struct Piece {
        Buffer data;
        bool ends_batch = false;
    };

    explicit Backlog(Place end = {}) : start_(end), acknowledged_(end), sealed_(end), end_(end) {}

    /// Only the replicas have the records before this place.
    [[nodiscard]] Place start() const noexcept { return start_; }
    [[nodiscard]] Place acknowledged() const noexcept { return acknowledged_; }
    [[nodiscard]] Place sealed() const noexcept { return sealed_; }
    [[nodiscard]] bool has_open_batch() const noexcept { return sealed_ != end_; }

    /// Makes the open batch end at a later place. Returns the new bytes, to be overwritten.
    MutableBytes extend(Place end);
    /// Likewise, for records that are already encoded. They are not copied.
    void append(std::vector<std::byte> records, Place end);

    /// Whether the open batch would gain nothing from more records.
    [[nodiscard]] bool is_large() const noexcept {
        return end_.position - sealed_.position >= largest_operation / 2;
    }
    /// Whether the open batch is worth a commit of its own by now.
    [[nodiscard]] bool is_worth_sealing() const noexcept;
    void seal();

    /// Up to `most` sealed bytes from `position` on. Small batches are joined.
    [[nodiscard]] Piece piece_at(std::uint64_t position, std::size_t most) const;

    /// Acknowledges the batches that end at or before `position`, which is after acknowledged(),
    /// and keeps `retained` bytes.
    void acknowledge(std::uint64_t position, std::uint64_t retained);

private:
    struct Chunk {
        [[nodiscard]] Bytes bytes() const { return Bytes(*buffer).first(end.position - start); }

        std::uint64_t start;
        Place end;
        std::shared_ptr<std::vector<std::byte>> buffer; ///< it may have room to spare
        bool ends_batch = false;
    };

    /// The chunk that has the byte at `position`. There must be one.
    [[nodiscard]] std::deque<Chunk>::const_iterator chunk_at(std::uint64_t position) const;
    [[nodiscard]] std::deque<Chunk>::const_iterator search(std::uint64_t position) const;

    Place start_;
    Place acknowledged_;
    Place sealed_;
    Place end_;
    std::deque<Chunk> chunks_;                      ///< from start_ to end_
    std::shared_ptr<std::vector<std::byte>> spare_; ///< for the next chunk
};

} // namespace rflush::detail
