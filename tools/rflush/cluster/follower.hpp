// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "replica_reader.hpp"

namespace rflush::detail {

/// What is behind a LogFollower, over any network.
class Follower {
public:
    Follower(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
             Network network = {});

    Sequence first();
    Sequence last();
    Sequence read(Sequence from, const RecordVisitor& visit);
    bool wait(Sequence sequence, milliseconds timeout);

private:
    void watch(const std::stop_token& stop);
    void take_facts();
    void look();
    /// Returns the failure if it is one that may pass.
    std::optional<Error> attempt(const std::function<void()>& step);
    /// Tries for as long as a connection waits.
    void insist(const std::function<void()>& step);

    std::shared_ptr<Coordinator> coordinator_;
    Context context_;
    Interrupt interrupt_;
    std::optional<ReplicaReader> reader_; ///< set once the log is known
    LogFacts facts_;
    CommitIndex acknowledged_;
    Place resume_; ///< where the last read ended

    /// A thread asks the coordinator, so that reading goes on while that is slow or down.
    std::mutex mutex_;
    std::optional<LogFacts> news_;
    std::optional<Task> watcher_;
};

} // namespace rflush::detail
