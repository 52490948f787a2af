// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "watch.hpp"

#include <programs/explorer/explorer.hpp>

/// Updates as a user is shown them.
namespace rflush::powercut {

using program::count_of;

/// Adjacent bytes of one request.
struct Update {
    rxe_watched_region region{};
    rxe_watched_piece first{}; ///< of its pieces
    rxe_watched_flush flush{}; ///< the closest that any of them has seen
    Range range;               ///< in the region
};

std::vector<Update> updates_at_risk(const Listing& listing);
std::vector<Update> updates_lost(const Listing& listing);
/// At risk, but in a region that has gone.
std::vector<Update> updates_unreachable(const Listing& listing);
std::uint64_t bytes_in(const std::vector<Update>& updates);

/// One line each. Without --json, it only counts those beyond `most`.
void print(const std::vector<Update>& updates, const std::string& event,
           std::size_t most = SIZE_MAX);
/// Says so, if the log has been too small.
void print_evictions(const rxe_watch_command& status);

std::string_view name_of(std::uint32_t operation);

} // namespace rflush::powercut
