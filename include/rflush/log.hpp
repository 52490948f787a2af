// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

#include <functional>
#include <memory>
#include <vector>

namespace rflush {

/// Records are numbered from 1, without gaps.
using Sequence = std::uint64_t;

struct Record {
    Sequence sequence = 0;
    std::uint64_t epoch = 0; ///< of the writer that appended it
    Bytes data;              ///< valid until the visitor returns
};

/// Gets each record in turn, until it returns false.
using RecordVisitor = std::function<bool(const Record&)>;

/// A failure of one replica. The log goes on once that one is dropped or added again.
class ReplicaError : public Error {
public:
    ReplicaError(const Error& cause, const Endpoint& replica)
        : Error(cause), replica_(std::make_shared<Endpoint>(replica)) {}

    [[nodiscard]] const Endpoint& replica() const noexcept { return *replica_; }

private:
    std::shared_ptr<const Endpoint> replica_;
};

struct LogOptions {
    /// Higher than every earlier writer's. With 0, one above the highest that the replicas know:
    /// Documentation/storage/rflush-log.md says when that is safe.
    std::uint64_t epoch = 0;
    ConnectOptions connection{};
};

/// What a new writer means to do first. The takeover is refused if the log, as it stands, would
/// refuse that, and so the last writer is not stopped for nothing. The takeover does neither.
struct LogIntent {
    std::optional<Sequence> trim{}; ///< as for Log::trim(); the log must exist
    std::span<const Bytes> append{};
};

/// The writer of a durable, replicated log. Use it from one thread at a time.
class Log {
public:
    /// Takes the log over, or creates it if all the regions are blank. At least one replica must
    /// be from the previous writer's last set. Checks all it can before it stops that writer.
    explicit Log(const std::vector<Endpoint>& replicas, const LogOptions& options = {},
                 const LogIntent& intent = {});
    Log(Log&&) noexcept;
    Log& operator=(Log&&) noexcept;
    ~Log();

    /// stage(), then sync().
    Sequence append(Bytes record);
    /// Stages all the records or none, then syncs. Returns the last one's number.
    Sequence append(std::span<const Bytes> records);

    /// Copies a record into the next batch and returns the number that it will have.
    Sequence stage(Bytes record);
    /// Returns the last number once every replica has persisted all that was staged. After a
    /// ReplicaError the records are still staged: deal with the replica, and sync again.
    Sequence sync();

    /// Visits the synced records from `from` on.
    void read(Sequence from, const RecordVisitor& visit);

    /// Discards the records before `first`, whose space is then reused.
    void trim(Sequence first);

    /// Brings a new, returning or failed replica up to date, and includes it from then on.
    void add(const Endpoint& replica);
    /// Goes on without a replica. The last one cannot be dropped.
    void drop(const Endpoint& replica);

    [[nodiscard]] std::vector<Endpoint> replicas() const;
    [[nodiscard]] std::uint64_t epoch() const noexcept;
    /// The oldest record's number; last() + 1 in an empty log.
    [[nodiscard]] Sequence first() const noexcept;
    /// The newest synced record's number.
    [[nodiscard]] Sequence last() const noexcept;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

/// Reads one replica, and disturbs no writer. It may see records that are not yet acknowledged.
class LogReader {
public:
    explicit LogReader(const Endpoint& replica, const ConnectOptions& options = {});
    /// Reads a region of this machine, such as Memory::bytes(), which must outlive the reader.
    explicit LogReader(Bytes region);
    LogReader(LogReader&&) noexcept;
    LogReader& operator=(LogReader&&) noexcept;
    ~LogReader();

    /// The oldest record's number, at this moment.
    Sequence first();

    /// Visits the records from `from` on, as far as they reach at this moment. Throws
    /// Errc::diverged once a record that it has visited is replaced or discarded, and from then on
    /// unless `from` goes back to the log's first record.
    void read(Sequence from, const RecordVisitor& visit);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

struct ReplicaReport {
    Endpoint replica;
    Sequence first = 1;
    Sequence last = 0;
    bool is_source = false;     ///< a takeover of these replicas would copy from this one
    Sequence replaced_from = 0; ///< it would replace or discard the records from here on; 0: none
};

/// Checks every record of every replica and compares them, as a takeover does, but disturbs no
/// writer. Throws Errc::damaged or Errc::diverged where a takeover would.
std::vector<ReplicaReport> compare_replicas(const std::vector<Endpoint>& replicas,
                                            const ConnectOptions& options = {});

/// Whether the region starts as a log of any version does.
bool holds_log(Connection& connection);

/// Makes a region blank, so that a log can be created in it. What it held is lost.
void erase_log(Connection& connection);

} // namespace rflush
