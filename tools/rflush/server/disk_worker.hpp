// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "requests.hpp"

#include <rflush/server.hpp>

#include <condition_variable>
#include <deque>

namespace rflush::detail {

/// What the worker has to tell a server.
struct Outcome {
    /// Whose requests have ended; nobody's, for the outcome of explain_failure().
    ClientId client{};
    Status status = Status::ok;
    std::optional<Error> problem{};
};

/// Carries outcomes to one server's thread.
class Mailbox {
public:
    /// Readable while it is not empty.
    [[nodiscard]] int fd() const noexcept { return event_.get(); }
    [[nodiscard]] std::size_t size() const;
    void put(Outcome outcome);
    /// The oldest, of which there must be one.
    Outcome take();

private:
    Fd event_ = make_event();
    mutable std::mutex mutex_;
    std::deque<Outcome> outcomes_;
};

/// The thread that waits for a Memory's disk, on behalf of all its servers. It works in rounds:
/// everything that is waiting to be persisted shares the next sync, and that sync's verdict.
class DiskWorker {
public:
    /// One checked request, or a run of flushes. A client has one job at a time.
    struct Job {
        std::shared_ptr<Mailbox> mailbox;
        ClientId client{};
        std::shared_ptr<Claimant> claimant;
        /// What must be durable before the job goes on.
        std::vector<Range> unsynced{};
        /// The request whose word is still to be stored.
        std::optional<Header> store{};
    };

    /// The memory's worker, which runs for as long as somebody holds it.
    static std::shared_ptr<DiskWorker> of(const Memory& memory);

    explicit DiskWorker(const Memory& memory);
    DiskWorker(const DiskWorker&) = delete;
    DiskWorker& operator=(const DiskWorker&) = delete;
    /// Waits for the round that is under way, and drops the rest.
    ~DiskWorker();

    void submit(Job job);
    /// Has Backing::look_for_loss() called soon.
    void look_for_loss();
    /// Has explain_failure() called soon.
    void explain_failure(std::shared_ptr<Mailbox> mailbox);

private:
    struct Orders {
        std::vector<Job> jobs;
        bool look_for_loss = false;
        std::vector<std::shared_ptr<Mailbox>> want_explanation;
    };

    void run();
    std::optional<Orders> take_orders(bool wait);
    void inspect(const Orders& orders);
    bool advance(Job& job);
    void sync(std::vector<Job>& jobs);

    const Memory& memory_;
    Backing& backing_;
    std::mutex mutex_; ///< guards the next two members
    Orders orders_;
    bool stopping_ = false;
    std::condition_variable ordered_;
    std::thread thread_;
};

} // namespace rflush::detail
