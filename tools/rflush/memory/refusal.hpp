// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/types.hpp>
#include <rflush/verbs.hpp>

#include <rdma/rxe_refusal.h>

#include <string>

/// The codes with which rxe-flush and this library refuse to call memory persistent.
namespace rflush::detail {

/// Whether the code means that the medium is not durable, and not only that a native FLUSH cannot
/// be used.
constexpr bool is_about_medium(rxe_refusal refusal) noexcept {
    return refusal >= RXE_REFUSAL_FIRST_OF_MEDIUM;
}

/// The reason and the fix. `device` names the block device that is at fault, if one is.
std::string explain(rxe_refusal refusal, std::string_view device = {});

struct PersistentRegistration {
    verbs::Mr region;
    /// Set if there is no region, and the device is rxe-flush's and has said why.
    rxe_refusal refusal = RXE_REFUSAL_NONE;
};

/// Registers the memory with the persistent right in addition to `access`.
PersistentRegistration register_persistent(ibv_pd* pd, MutableBytes bytes, unsigned int access);

} // namespace rflush::detail
