// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "term.hpp"

namespace rflush::detail {

/// Throws unless the replica can hold all the records.
void check_room_for(const Backlog& backlog, const Replica& replica);

/// Claims a new or returning replica, and cuts its records back to those that are this writer's.
/// Throws Errc::stale_writer only if the writer is. `claimed` says whether it has claimed a region
/// under that name before, and is kept up to date.
void enlist(Term& term, Seat& seat, Replica& replica, Tap& tap, bool& claimed,
            const std::stop_token& stop);

} // namespace rflush::detail
