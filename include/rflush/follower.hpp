// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/coordinator.hpp>

namespace rflush {

/// Reads the records of an AvailableLog that no takeover can replace, from whichever replica has
/// them, and disturbs no writer. Use it from one thread at a time.
///
/// Except for wait(), a call throws Errc::no_log if the log has not been made yet, and the last
/// failure if no replica can be read for ConnectOptions::timeout. It may be called again.
class LogFollower {
public:
    explicit LogFollower(std::shared_ptr<Coordinator> coordinator,
                         const ClusterOptions& options = {});
    LogFollower(LogFollower&&) noexcept;
    LogFollower& operator=(LogFollower&&) noexcept;
    ~LogFollower();

    /// The oldest record's number, at this moment.
    Sequence first();
    /// The newest record that is known to be acknowledged. It never goes back.
    Sequence last();

    /// Visits the records from `from` to last(), and returns the number to go on from. Throws
    /// Errc::out_of_range if the next one has been trimmed.
    Sequence read(Sequence from, const RecordVisitor& visit);

    /// Waits until last() reaches `sequence`, through failovers and outages. False if it has not
    /// in time. A replica that has gone dark holds it up for some seconds, whatever the time-out.
    bool wait(Sequence sequence,
              std::chrono::milliseconds timeout = std::chrono::milliseconds::max());

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace rflush
