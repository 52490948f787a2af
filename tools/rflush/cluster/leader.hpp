// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "event_loop.hpp"
#include "lease.hpp"

#include <rflush/available_log.hpp>

namespace rflush::detail {

/// What is behind an AvailableLog: it wins the lease, and then lets its callers share an engine.
class Leader {
public:
    Leader(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
           Network network = {}, EngineOptions::Purpose purpose = EngineOptions::Purpose::write);
    Leader(const Leader&) = delete;
    Leader& operator=(const Leader&) = delete;
    ~Leader();

    Sequence append(std::span<const Bytes> records);
    AppendTicket post_append(std::span<const Bytes> records);
    [[nodiscard]] bool done(AppendTicket ticket) { return wait(ticket, {}); }
    bool wait(AppendTicket ticket, milliseconds timeout);
    int fd();
    Sequence progress();
    void read(Sequence from, const RecordVisitor& visit);
    void trim(Sequence first);

    [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_; }
    std::string why_waiting();
    Sequence first();
    Sequence last();
    std::uint64_t free_space();
    std::vector<Endpoint> in_sync();

private:
    void campaign(EngineOptions::Purpose purpose);
    void try_replicas(const std::stop_token& stop);
    void take_over(EngineOptions::Purpose purpose, unsigned int failures);
    /// Returns the last record's number, with the lock taken.
    Sequence stage(EventLoop::Lock& lock, std::span<const Bytes> records,
                   std::uint64_t most_waiting);

    std::shared_ptr<Coordinator> coordinator_;
    Context context_;
    std::optional<Lease> lease_;
    std::optional<EventLoop> loop_;
    std::uint64_t epoch_ = 0;
    /// Held from numbering an append's records until the engine has them. Taken before the loop's.
    std::mutex numbering_;
    Place reached_; ///< by the last read; the loop's lock guards it
    std::optional<Task> background_;
};

} // namespace rflush::detail
