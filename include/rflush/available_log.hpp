// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

namespace rflush {

/// Stands for a posted append and all that were posted before it by the same writer.
struct AppendTicket {
    std::uint64_t epoch = 0;
    Sequence sequence = 0; ///< the number of its last record
};

/// The writer of a log that outlives its writers and some of its replicas. Any number of threads
/// may use it at once.
///
/// Once another writer has taken over, calls throw Errc::stale_writer. The records that were not
/// acknowledged by then may be in the log or not: each append's whole, and with no gap.
class AvailableLog {
public:
    /// Campaigns, and returns as the writer. So in a standby it waits until the writer is gone.
    explicit AvailableLog(std::shared_ptr<Coordinator> coordinator,
                          const ClusterOptions& options = {});
    AvailableLog(AvailableLog&&) noexcept;
    AvailableLog& operator=(AvailableLog&&) noexcept;
    /// Lets a standby take over at once. It does not wait for posted appends.
    ~AvailableLog();

    /// Returns the record's number once every replica of the in-sync set has persisted it.
    Sequence append(Bytes record);
    /// All the records or none. Returns the last one's number.
    Sequence append(std::span<const Bytes> records);

    /// Copies the records, and returns at once. Throws std::errc::resource_unavailable_try_again
    /// while 64 MiB or more wait to be acknowledged.
    AppendTicket post_append(Bytes record);
    AppendTicket post_append(std::span<const Bytes> records);

    /// Throws where wait() would.
    [[nodiscard]] bool done(AppendTicket ticket) const;
    void wait(AppendTicket ticket);
    /// False if it is not done in time; why_waiting() then has the reason. The append goes on.
    bool wait(AppendTicket ticket, std::chrono::milliseconds timeout);
    /// Readable from when more is acknowledged, or this writer is replaced, until progress().
    [[nodiscard]] int fd();
    /// Returns last(), without waiting. Throws once this writer is replaced and all is reported.
    Sequence progress();
    /// What keeps appends from being acknowledged; empty if nothing does.
    [[nodiscard]] std::string why_waiting() const;

    /// Visits the acknowledged records from `from` on.
    void read(Sequence from, const RecordVisitor& visit);
    /// Discards the records before `first`, whose space is then reused.
    void trim(Sequence first);

    [[nodiscard]] std::uint64_t epoch() const noexcept;
    /// The oldest record's number; last() + 1 in an empty log.
    [[nodiscard]] Sequence first() const;
    /// The newest acknowledged record's number.
    [[nodiscard]] Sequence last() const;
    /// In bytes. A record takes 24 more than its length, rounded up to a multiple of 8.
    [[nodiscard]] std::uint64_t free_space() const;
    [[nodiscard]] std::vector<Endpoint> in_sync() const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace rflush
