// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cut.hpp"

#include "updates.hpp"

#include <programs/common/program.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

namespace rflush::powercut {
namespace {

/// The piece stays, and so must all that came before it in its lines.
void give_up(Piece& piece, std::uint64_t& spared) {
    constexpr unsigned int words_in_line = RXE_WATCH_LINE / RXE_WATCH_WORD;
    for_each_word(std::exchange(piece.lost, 0), [&](unsigned int word) {
        spared |= ((std::uint64_t{1} << words_in_line) - 1) << (word - word % words_in_line);
    });
    piece.region.gone = 1;
}

/// `spared` has the words of the block that the CPU has changed since some later update. The whole
/// word is left alone: rolling back the bytes that happen to match would make up a new value.
void roll_back(const Owners& owners, Piece& piece, std::uint64_t& spared) {
    std::vector<std::byte> now(piece.after.size());
    if (!owners.read(piece.region, piece.is.address, now)) {
        give_up(piece, spared);
        return;
    }
    if (piece.is.operation == RXE_WATCHED_OWNER_STORE && now == piece.before) {
        piece.lost = 0; // announced, and not yet made
    }
    for_each_word(piece.lost, [&](unsigned int word) {
        const Range range = piece.bytes_in(word);
        if (!std::ranges::equal(Bytes(now).subspan(range.offset, range.length),
                                Bytes(piece.after).subspan(range.offset, range.length))) {
            spared |= std::uint64_t{1} << word;
        }
    });
    piece.lost &= ~spared;
    for (std::uint64_t words = piece.lost; words != 0;) {
        const auto first = static_cast<unsigned int>(std::countr_zero(words));
        const auto last = first + static_cast<unsigned int>(std::countr_one(words >> first)) - 1;
        const std::uint64_t start = piece.bytes_in(first).offset;
        const std::uint64_t end = piece.bytes_in(last).offset + piece.bytes_in(last).length;
        if (!owners.write(piece.region, piece.is.address + start,
                          Bytes(piece.before).subspan(start, end - start))) {
            give_up(piece, spared);
            return;
        }
        words &= ~std::uint64_t{1} << last;
    }
}

} // namespace

// An owner that is still running may register more, or end. And only a listing from after its
// memory was opened shows that it has not run another program in between.
Cut::Cut(const Watch& watch, bool kill) : watch_(watch), kill_(kill) {
    watch_.darken();
    listing_ = watch_.list();
    while (owners_.add(listing_)) {
        if (kill_) {
            owners_.freeze();
        }
        listing_ = watch_.list();
    }
    status_ = watch_.status();
}

void Cut::lose(Loss loss) {
    choose_losses(listing_, loss);
    std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> spared;
    for (Piece& piece : listing_.pieces | std::views::reverse) {
        if (piece.lost != 0) {
            roll_back(owners_, piece,
                      spared[{piece.is.object, piece.is.position / RXE_WATCH_BLOCK}]);
        }
    }
    // They die in the dark, so their peers hear no farewell from the connection manager.
    if (kill_) {
        owners_.kill();
    }
}

void Cut::finish() {
    if (kill_) {
        owners_.add(watch_.list());
        owners_.kill();
    }
    watch_.restart();
}

void print_unreachable(const Listing& listing) {
    if (const std::uint64_t bytes = bytes_in(updates_unreachable(listing)); bytes != 0) {
        program::report(fmt::format("{} bytes at risk could not be lost: their region or its owner "
                                    "had gone, or it was no longer mapped",
                                    bytes),
                        {{"event", "unreachable"}, {"bytes", bytes}});
    }
}

} // namespace rflush::powercut
