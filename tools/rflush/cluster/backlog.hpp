// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/history.hpp"

namespace rflush::detail {

/// The newest records, on their way to the replicas. Appends join an open batch until it is sealed,
/// and a replica commits only whole batches.
class Backlog {
public:
    /// The most that goes to a replica at once. Each piece that arrives is a sign of life.
    static constexpr std::uint64_t piece_size = std::uint64_t{128} << 10;

    Backlog(History history, std::uint64_t epoch)
        : history_(std::move(history)), epoch_(epoch), start_(history_.end().position),
          acknowledged_(history_.end()), seals_{history_.end()} {}

    /// It includes the open batch.
    [[nodiscard]] const History& history() const noexcept { return history_; }
    [[nodiscard]] Place acknowledged() const noexcept { return acknowledged_; }
    [[nodiscard]] Place sealed() const noexcept { return seals_.back(); }
    /// Only the replicas have what lies before this position.
    [[nodiscard]] std::uint64_t start() const noexcept { return start_; }

    /// Adds all the records or none.
    void append(std::span<const Bytes> records);
    /// The head never goes back.
    void trim(Place head) {
        history_.trim(std::ranges::max(head, history_.head(), {}, &Place::position));
    }

    /// Seals the open batch if it is worth a commit of its own by now. With `more_to_come` it has
    /// to be large for that.
    bool seal(bool more_to_come);
    /// Copies the next piece from `position` on. True if it ends a batch.
    bool copy(std::uint64_t position, std::vector<std::byte>& piece) const;
    /// Acknowledges the batches that end at or before `position`. False if there are no new ones.
    bool acknowledge(std::uint64_t position);

private:
    [[nodiscard]] Place seal_before(std::uint64_t position) const;

    History history_;
    std::uint64_t epoch_;
    std::uint64_t start_;
    Place acknowledged_;
    std::deque<std::byte> bytes_; ///< from start_ on
    std::deque<Place> seals_;     ///< where the batches end, from start_ on
};

} // namespace rflush::detail
