// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/device.hpp"
#include "../common/protocol.hpp"

#include <rflush/server.hpp>

namespace rflush::detail {

/// A server's memory as registered on one device.
struct Offer {
    Offer(ibv_context* context, const Memory& memory, const ServerOptions& options);

    DeviceLimits limits;
    verbs::Pd pd;
    verbs::CompChannel completions;
    verbs::Mr region;
    Welcome welcome;
};

} // namespace rflush::detail
