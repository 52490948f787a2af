// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../memory/backing.hpp"

/// Which clients may write to a memory, and how one is stopped. Any thread may call these.
namespace rflush::detail {

/// What the memory's other clients leave for a new one.
struct Grant {
    Status status = Status::ok; ///< anything else refuses the client
    bool may_write = false;
    /// The client that holds the region, or the writer that stands in the way.
    std::optional<Gid> other{};
    /// The writers that were cut off because the client forced its way in.
    std::vector<Gid> forced_out{};
};

/// For a client that only reads.
Grant admit_reader(Backing& backing);

/// For a client that wants to write, and whose queue pair exists but is not yet connected. While
/// another holds the region, a client that does not ask to hold it may only read.
Grant admit_writer(Backing& backing, Claimant& client, const Hello& hello);

/// Whether another writer has been admitted since the client with that hold.
bool is_superseded(Backing& backing, std::uint64_t hold);

/// Makes the client the claimant, and cuts the last one off. False if the client has left.
bool become_claimant(Backing& backing, Claimant& client);

/// Ends the client's connection. Nothing that it has sent lands afterwards, except a word that is
/// being stored at this moment, and that lands before any later claim or hold.
void cut_off(Backing& backing, Claimant& client) noexcept;

} // namespace rflush::detail
