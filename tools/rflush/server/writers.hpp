// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../memory/backing.hpp"

/// Which clients may write to a memory, and how one is stopped. Any thread may call these.
namespace rflush::detail {

/// The access that a new client gets, given the memory's other clients.
struct Grant {
    Status status = Status::ok; ///< anything else refuses the client
    bool may_write = false;
    /// The client that holds the region, or the conflicting writer.
    std::optional<Gid> other{};
    /// The writers that were cut off because the client forced its way in.
    std::vector<Gid> forced_out{};
};

/// For a client that only reads.
Grant admit_reader(Backing& backing);

/// For a client that wants to write, and whose queue pair exists but is not yet connected. While
/// another holds the region, a client that does not ask to hold it may only read.
Grant admit_writer(Backing& backing, Claimant& client, const Hello& hello);

/// Takes what an earlier run has kept. If that writer still held the region, it goes on doing so
/// for the time of `grace`, as an NFS server's clients keep their locks.
void restore_last_writer(Backing& backing, const LastWriter& last, std::chrono::seconds grace);
/// Calls Backing::keep_last_writer, which may wait for a disk.
void record_last_writer(Backing& backing);

bool has_had_writers(Backing& backing);

/// Whether another writer has been admitted since the client with that hold.
bool is_superseded(Backing& backing, std::uint64_t hold);

/// Makes the client the claimant, which is the writer of the memory's log, and fences the previous
/// claimant. False if the client has left.
bool become_claimant(Backing& backing, Claimant& client);

/// Ends the client's connection. None of its writes lands afterwards, except for a word that is
/// being stored at this moment. That word lands before any later claim or hold succeeds.
void cut_off(Backing& backing, Claimant& client) noexcept;

} // namespace rflush::detail
