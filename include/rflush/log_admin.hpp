// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

/// What an operator does to a log from outside. Only adopt_log() disturbs the writer.
namespace rflush {

enum class ReplicaState : std::uint8_t {
    in_sync,     ///< it has every acknowledged record
    catching_up, ///< the writer has it, and is bringing it up to date
    behind,
    blank,
    unreachable,
    unusable, ///< damaged, or not this log's
};

std::string_view to_string(ReplicaState state) noexcept;

struct ReplicaStatus {
    Endpoint replica;
    ReplicaState state = ReplicaState::unreachable;
    bool in_set = false;  ///< the coordinator counts it as in sync, whatever its state
    bool leaving = false; ///< it goes once the listed replicas have taken its place
    Sequence first = 1;
    Sequence last = 0;          ///< acknowledged or not
    std::uint64_t capacity = 0; ///< in bytes; 0 if it is not known
    std::string problem{};      ///< why it is unreachable or unusable, or which record is damaged
};

struct LogStatus {
    std::uint64_t epoch = 0;
    std::string writer{}; ///< who has the lease; empty if nobody has
    /// These three are known only if a replica is in sync.
    Sequence first = 1;
    Sequence last = 0;
    std::uint64_t free_space = 0;
    std::vector<ReplicaStatus> replicas{};
};

/// Asks all replicas at once, and gives each a few seconds. Throws Errc::no_log if there is none.
LogStatus inspect_log(Coordinator& coordinator, const ClusterOptions& options = {});
/// For a log without a coordinator. It reads all records, and takes the newest copy as in sync.
LogStatus inspect_log(const std::vector<Endpoint>& replicas, const ConnectOptions& options = {});

/// Checks that each new region can hold the log, and makes these the log's replicas. The writer,
/// or else the next one, fills the new ones in the background and then lets the others go.
void move_log(Coordinator& coordinator, const std::vector<Endpoint>& replicas,
              const ClusterOptions& options = {});

/// Asks the writer, or else the next one, to discard the records before `first`.
void request_trim(Coordinator& coordinator, Sequence first, const ClusterOptions& options = {});

/// Makes this coordinator the log's, with `options.replicas` as its replicas, whatever it or
/// another coordinator has said before. All of them must answer, and no acknowledged record is
/// discarded. Unless `force` is set, they must include every member of the newest set that any of
/// them knows.
void adopt_log(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
               bool force = false);
/// Likewise, but takes the log away from its coordinator, so that a Log can write it.
void adopt_log(const std::vector<Endpoint>& replicas, const ConnectOptions& options = {},
               bool force = false);

} // namespace rflush
