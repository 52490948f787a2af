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

/// Whether the request has a range to persist before anything else.
inline bool persists(const Header& request) noexcept {
    return (request.type == Type::flush || request.type == Type::commit) &&
           request.placement == Placement::persistent;
}

// The functions below take a flush, store, commit or claim request.

/// Throws if the request is invalid, or the memory cannot persist it. It does not wait.
void check_request(const Memory& memory, const Header& request);

/// Stores the word of a checked request, unless the client has been fenced. Stores are serialised
/// across all servers of the memory. Throws if the memory fails.
Status store_word(const Memory& memory, Claimant& client, const Header& request);

/// Checks the request, and carries all of it out on this thread.
Status execute(const Memory& memory, Claimant& client, const Header& request);

/// Looks for the reason why the device ended a connection. A failed native FLUSH is recorded as
/// data loss. For a WRITE that found the filesystem full, this throws.
void explain_failure(Backing& backing);

} // namespace rflush::detail
