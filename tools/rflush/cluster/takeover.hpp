// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "campaign.hpp"

namespace rflush::detail {

/// Takes a new epoch, fences the last writer, and records a new in-sync set. It leaves that writer
/// alone unless enough replicas answer. `failures` is as for Context::connect().
Victory take_over(const Context& context, Coordinator& coordinator, unsigned int failures);

} // namespace rflush::detail
