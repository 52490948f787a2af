// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../memory/backing.hpp"

namespace rflush::detail {

/// Whether the request stores a word or persists a range.
inline bool changes_memory(const Header& request) noexcept {
    return request.type == Type::store || request.type == Type::commit ||
           request.type == Type::claim ||
           (request.type == Type::flush && request.placement != Placement::global);
}

/// Carries out a flush, a store, a commit or a claim, in turn with the memory's other servers.
/// Throws if the request is invalid or the memory fails.
Status execute(const Memory& memory, Claimant& client, const Header& request);

} // namespace rflush::detail
