// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "context.hpp"

#include <rflush/log_admin.hpp>

/// The calls of log_admin.hpp, over any network.
namespace rflush::detail {

LogStatus inspect(const Context& context, Coordinator& coordinator);
/// The log on the context's replicas.
LogStatus inspect(const Context& context);
void move_to(const Context& context, Coordinator& coordinator,
             const std::vector<Endpoint>& replicas);
void ask_to_trim(const Context& context, Coordinator& coordinator, Sequence first);

} // namespace rflush::detail
