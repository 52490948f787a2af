// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/log.hpp>

#include <stop_token>

namespace rflush {

/// A reader has found this record damaged on this replica, and the writer has yet to repair it.
struct DamageReport {
    Endpoint replica;
    Sequence sequence = 0;

    bool operator==(const DamageReport&) const = default;
};

/// All that a coordinator keeps of one log. It must give back every field as it was stored.
struct LogFacts {
    std::uint64_t revision = 0;  ///< changes with each store, and never comes back; 0: none yet
    std::uint64_t epoch = 0;     ///< the highest that was handed out
    std::uint64_t set_epoch = 0; ///< of the writer that recorded `in_sync`
    std::uint64_t log_id = 0;
    std::vector<Endpoint> in_sync{};  ///< each of these has every acknowledged record
    std::vector<Endpoint> replicas{}; ///< where the log is meant to be
    Sequence trim = 0;                ///< the writer is asked to discard the records before this
    std::uint64_t writer = 0;         ///< the random number of the writer that was given `epoch`
    std::uint64_t set_writer = 0;     ///< likewise, for `set_epoch`
    std::uint64_t set_version = 0;    ///< counts that writer's sets
    std::vector<std::uint64_t> in_sync_ids{}; ///< the identities that are stored in `in_sync`
    std::vector<DamageReport> damaged{};

    [[nodiscard]] bool log_exists() const noexcept { return set_epoch != 0; }
};

/// Keeps the facts of one named log, and the lease that says who should try to write it.
///
/// Any thread may call it, and a call that waits holds up no other. A call takes a few seconds at
/// most. It throws Errc::no_coordinator if trying again may help, and std::errc::operation_canceled
/// soon after a stop is requested.
class Coordinator {
public:
    Coordinator() = default;
    Coordinator(const Coordinator&) = delete;
    Coordinator& operator=(const Coordinator&) = delete;
    virtual ~Coordinator() = default;

    [[nodiscard]] virtual std::string log_name() const = 0;

    /// Sees every store that has finished.
    virtual LogFacts load(const std::stop_token& stop) = 0;
    /// Replaces the facts if their revision is still `facts.revision`. False means only that it no
    /// longer is, which may be this very call's doing. After a throw it may still take effect.
    virtual bool store(const LogFacts& facts, const std::stop_token& stop) = 0;

    /// Takes the lease if it is free, or renews it if `candidate` has it. Returns who has it.
    /// It may wait up to a second for a lease that is about to run out.
    virtual std::string hold(const std::string& candidate, std::chrono::seconds time,
                             const std::stop_token& stop) = 0;
    /// Frees the lease if `candidate` has it.
    virtual void release(const std::string& candidate, const std::stop_token& stop) = 0;
    /// Empty if the lease is free.
    virtual std::string holder(const std::stop_token& stop) = 0;
};

/// For the writers, the followers and the operators of a log that has a coordinator.
struct ClusterOptions {
    /// Where a log that the coordinator does not know yet is, or is to be made. From then on the
    /// coordinator's list counts, which move_log() changes.
    std::vector<Endpoint> replicas{};
    /// The fewest replicas that a record is acknowledged on. 0: a majority of the list.
    std::size_t min_replicas = 0;
    /// A replica that owes an answer for this long leaves the in-sync set.
    std::chrono::milliseconds replica_timeout{500};
    /// A standby takes over from a writer that has been dead or cut off for this long.
    std::chrono::seconds lease{3};
    ConnectOptions connection{};
    /// Gets one line for each change and each reason to wait. A thread of the library may call it,
    /// one at a time. It must return soon, and must not wait for the log or destroy it.
    std::function<void(const std::string&)> on_notice{};
    /// Ends every wait, a campaign included, with std::errc::operation_canceled.
    std::stop_token stop{};
    /// How many bytes a second the writer reads from each replica, to find damage. 0: none.
    std::uint64_t scrub_rate = std::uint64_t{1} << 20;
};

} // namespace rflush
