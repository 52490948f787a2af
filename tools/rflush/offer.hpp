// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "device.hpp"
#include "protocol.hpp"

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

/// Carries out a flush, a store or a commit. Throws if the request is invalid or the memory fails.
void execute(const Memory& memory, const Header& request);

/// The word that a request names. Throws if it names none.
std::uint64_t load_word(const Memory& memory, const Header& request);

} // namespace rflush::detail
