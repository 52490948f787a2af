// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "plan.hpp"

#include <programs/explorer/explorer.hpp>

namespace rflush::lab {

/// Repeats the command with each rule's fault at each of its points. False after a finding, which
/// it has described. With `keeps_going`, the first finding does not end the search.
bool explore(const Plan& plan, const program::Search& search, bool keeps_going);

} // namespace rflush::lab
