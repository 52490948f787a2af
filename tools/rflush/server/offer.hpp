// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/device.hpp"
#include "../common/protocol.hpp"

#include <rflush/server.hpp>

#include <rdma/rxe_refusal.h>

namespace rflush::detail {

enum class Access : std::uint8_t { read_write, read_only };

/// A server's memory as registered on one device. Each offer has a protection domain of its own, so
/// that its clients can do nothing with the key of another.
struct Offer {
    Offer(ibv_context* context, const Memory& memory, const ServerOptions& options,
          Access access = Access::read_write);

    DeviceLimits limits;
    verbs::Pd pd;
    verbs::CompChannel completions;
    verbs::Mr region;
    Welcome welcome;
    /// Why rxe-flush did not grant the persistent right, if it was asked.
    rxe_refusal driver_refusal = RXE_REFUSAL_NONE;

private:
    /// Each registers the region, and returns the abilities that its clients have.
    std::uint32_t register_for_reading(const Memory& memory);
    std::uint32_t register_for_writing(const Memory& memory, const ServerOptions& options);
};

} // namespace rflush::detail
