// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "backlog.hpp"

namespace rflush::detail {

MutableBytes Backlog::extend(Place end) {
    const std::size_t size = end.position - end_.position;
    if (!has_open_batch() || end.position - chunks_.back().start > largest_operation) {
        if (!spare_) {
            spare_ = std::make_shared<std::vector<std::byte>>();
        }
        chunks_.emplace_back(end_.position, end, std::move(spare_));
    }
    Chunk& open = chunks_.back();
    open.end = end_ = end;
    const std::size_t used = end.position - open.start;
    if (used > open.buffer->size()) {
        open.buffer->resize(std::max(used, std::min(2 * open.buffer->size(), largest_operation)));
    }
    return MutableBytes(*open.buffer).subspan(used - size, size);
}

void Backlog::append(std::vector<std::byte> records, Place end) {
    chunks_.push_back(
        {end_.position, end, std::make_shared<std::vector<std::byte>>(std::move(records))});
    end_ = end;
}

// A replica carries commits out one by one, so a stream of small ones would only queue there.
// Sealing at half of what is in flight keeps about three commits of a steady stream on the wire.
bool Backlog::is_worth_sealing() const noexcept {
    const Sequence open = end_.sequence - sealed_.sequence;
    const Sequence in_flight = sealed_.sequence - acknowledged_.sequence;
    return open != 0 && (is_large() || 2 * open >= in_flight);
}

void Backlog::seal() {
    if (has_open_batch()) {
        chunks_.back().ends_batch = true;
        sealed_ = end_;
    }
}

std::deque<Backlog::Chunk>::const_iterator Backlog::chunk_at(std::uint64_t position) const {
    return position < chunks_.front().end.position ? chunks_.begin() : search(position);
}

std::deque<Backlog::Chunk>::const_iterator Backlog::search(std::uint64_t position) const {
    // Replicas that keep up ask for one of the newest.
    auto newer = chunks_.end();
    for (int tries = 4; tries != 0; --tries) {
        if ((--newer)->start <= position) {
            return newer;
        }
    }
    return std::ranges::upper_bound(chunks_, position, {},
                                    [](const Chunk& chunk) { return chunk.end.position; });
}

Backlog::Piece Backlog::piece_at(std::uint64_t position, std::size_t most) const {
    auto chunk = chunk_at(position);
    const Bytes rest = chunk->bytes().subspan(position - chunk->start);
    const auto next_fits = [&] {
        return chunk->end != sealed_ && std::next(chunk)->end.position - position <= most;
    };
    if (!next_fits()) {
        return {{chunk->buffer, rest.first(std::min(rest.size(), most))},
                chunk->ends_batch && rest.size() <= most};
    }
    std::vector joined(rest.begin(), rest.end());
    while (next_fits()) {
        ++chunk;
        joined.insert(joined.end(), chunk->bytes().begin(), chunk->bytes().end());
    }
    return {Buffer(std::move(joined)), chunk->ends_batch};
}

void Backlog::acknowledge(std::uint64_t position, std::uint64_t retained) {
    if (position >= sealed_.position) {
        acknowledged_ = sealed_;
    } else {
        for (auto chunk = chunk_at(acknowledged_.position); chunk->end.position <= position;
             ++chunk) {
            acknowledged_ = chunk->ends_batch ? chunk->end : acknowledged_;
        }
    }
    while (!chunks_.empty() && chunks_.front().end.position + retained <= acknowledged_.position) {
        Chunk& oldest = chunks_.front();
        // With `retained`, small batches in large buffers would take far more memory than that.
        if (retained == 0 && oldest.buffer.use_count() == 1 &&
            oldest.buffer->size() <= largest_operation) {
            spare_ = std::move(oldest.buffer);
        }
        start_ = oldest.end;
        chunks_.pop_front();
    }
}

} // namespace rflush::detail
