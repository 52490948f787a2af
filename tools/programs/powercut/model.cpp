// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "model.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>

namespace rflush::powercut {
namespace {

constexpr std::uint64_t words_in_line = RXE_WATCH_LINE / RXE_WATCH_WORD;
constexpr std::uint64_t line_mask = (1U << words_in_line) - 1;

/// A line's updates, oldest first, each as its pieces.
using History = std::vector<std::vector<Piece*>>;

/// Numbers the files by their names, which a second run shares.
std::map<std::uint64_t, std::uint64_t> number_files(const Listing& listing) {
    std::set<std::tuple<std::string, std::uint64_t, std::uint64_t>> order;
    for (const Piece& piece : listing.pieces) {
        if (piece.region.gone == 0) {
            order.emplace(piece.region.file, piece.region.serial, piece.is.object);
        }
    }
    std::map<std::uint64_t, std::uint64_t> numbers;
    for (const auto& [name, serial, object] : order) {
        numbers.try_emplace(object, numbers.size());
    }
    return numbers;
}

/// By file and line.
std::map<std::pair<std::uint64_t, std::uint64_t>, History> histories_of(Listing& listing) {
    const auto files = number_files(listing);
    std::map<std::pair<std::uint64_t, std::uint64_t>, History> lines;
    for (Piece& piece : listing.pieces) {
        const std::uint64_t first_line =
            piece.is.position / RXE_WATCH_BLOCK * (RXE_WATCH_BLOCK / RXE_WATCH_LINE);
        for (std::uint64_t line = 0; line < RXE_WATCH_BLOCK / RXE_WATCH_LINE; ++line) {
            if (piece.region.gone != 0 ||
                (piece.is.at_risk >> (line * words_in_line) & line_mask) == 0) {
                continue;
            }
            History& history = lines[{files.at(piece.is.object), first_line + line}];
            if (history.empty() || !piece.continues(*history.back().back())) {
                history.emplace_back();
            }
            history.back().push_back(&piece);
        }
    }
    return lines;
}

std::array<std::uint32_t, 4> draw(std::uint64_t seed, std::uint64_t file, std::uint64_t line) {
    std::array<std::uint32_t, 4> numbers{};
    std::seed_seq{seed, seed >> 32, file, line, line >> 32}.generate(numbers.begin(),
                                                                     numbers.end());
    return numbers;
}

} // namespace

void choose_losses(Listing& listing, Loss loss) {
    for (Piece& piece : listing.pieces) {
        piece.lost = loss || piece.region.gone != 0 ? 0 : piece.is.at_risk;
    }
    if (!loss) {
        return;
    }
    // Otherwise a state in which nearly all of a large update survives would never come up.
    const bool gentle = draw(*loss, UINT32_MAX, 0)[0] % 4 == 0;
    for (const auto& [place, history] : histories_of(listing)) {
        const auto [spare, prefix, tear, torn_words] = draw(*loss, place.first, place.second);
        if (gentle && spare % 8 != 0) {
            continue;
        }
        const std::uint64_t shift =
            place.second * words_in_line % (RXE_WATCH_BLOCK / RXE_WATCH_WORD);
        std::uint64_t words = tear % 2 == 0 ? line_mask : torn_words & line_mask;
        for (const auto& update : std::span(history).subspan(prefix % (history.size() + 1))) {
            for (Piece* piece : update) {
                piece->lost |= piece->is.at_risk & words << shift;
            }
            words = line_mask;
        }
    }
}

} // namespace rflush::powercut
