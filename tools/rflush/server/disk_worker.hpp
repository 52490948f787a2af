// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "requests.hpp"

#include <rflush/server.hpp>

#include <condition_variable>
#include <deque>

namespace rflush::detail {

/// The result of a job, which the disk worker sends to a server.
struct Outcome {
    /// The client whose job has ended. It is empty for the result of explain_failure().
    ClientId client{};
    Status status = Status::ok;
    std::optional<Error> problem{};
};

/// Carries outcomes to one server's thread.
class Mailbox {
public:
    /// Readable while the mailbox is not empty.
    [[nodiscard]] int fd() const noexcept { return event_.get(); }
    [[nodiscard]] std::size_t size() const;
    void put(Outcome outcome);
    /// Removes the oldest outcome. The mailbox must not be empty.
    Outcome take();

private:
    Fd event_ = make_event();
    mutable std::mutex mutex_;
    std::deque<Outcome> outcomes_;
};

/// The thread that waits for a Memory's disk, for all of that memory's servers. It does group
/// commit: all waiting ranges share the next sync, and succeed or fail together.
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

    /// The memory's worker. It runs until the last pointer to it is dropped.
    static std::shared_ptr<DiskWorker> of(const Memory& memory);

    explicit DiskWorker(const Memory& memory);
    DiskWorker(const DiskWorker&) = delete;
    DiskWorker& operator=(const DiskWorker&) = delete;
    /// Waits for the round that is under way, and drops the rest.
    ~DiskWorker();

    void submit(Job job);
    /// Asks the worker to call Backing::look_for_loss().
    void look_for_loss();
    /// Asks the worker to call explain_failure(), and to put the result into the mailbox.
    void explain_failure(std::shared_ptr<Mailbox> mailbox);

private:
    struct PendingWork {
        std::vector<Job> jobs;
        bool look_for_loss = false;
        std::vector<std::shared_ptr<Mailbox>> want_explanation;
    };

    void run();
    std::optional<PendingWork> take_pending(bool wait);
    void inspect(const PendingWork& work);
    bool advance(Job& job);
    void sync(std::vector<Job>& jobs);

    const Memory& memory_;
    Backing& backing_;
    std::mutex mutex_; ///< guards the next two members
    PendingWork pending_;
    bool stopping_ = false;
    std::condition_variable work_added_;
    std::thread thread_;
};

} // namespace rflush::detail
