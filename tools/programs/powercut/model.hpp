// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "watch.hpp"

#include <bit>
#include <optional>

namespace rflush::powercut {

/// With a seed, a cut loses some of what is at risk. Without one it loses all.
using Loss = std::optional<std::uint64_t>;

/// Sets each piece's `lost`. Each cache line keeps a prefix of its updates, and any words of the
/// next. That depends only on the seed, the line's place and its updates; not on how they were cut
/// into pieces, nor on keys, QP numbers or addresses.
void choose_losses(Listing& listing, Loss loss);

/// Calls `visit` with the number of each bit that is set, from the lowest.
template <class Visit>
void for_each_word(std::uint64_t words, Visit visit) {
    for (; words != 0; words &= words - 1) {
        visit(static_cast<unsigned int>(std::countr_zero(words)));
    }
}

} // namespace rflush::powercut
