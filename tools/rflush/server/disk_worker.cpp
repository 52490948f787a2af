// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk_worker.hpp"

#include "../common/fail.hpp"

#include <sys/eventfd.h>

namespace rflush::detail {

std::size_t Mailbox::size() const {
    const std::scoped_lock lock(mutex_);
    return outcomes_.size();
}

void Mailbox::put(Outcome outcome) {
    const std::scoped_lock lock(mutex_);
    outcomes_.push_back(std::move(outcome));
    if (outcomes_.size() == 1) {
        eventfd_write(event_.get(), 1);
    }
}

Outcome Mailbox::take() {
    const std::scoped_lock lock(mutex_);
    Outcome outcome = std::move(outcomes_.front());
    outcomes_.pop_front();
    if (outcomes_.empty()) {
        consume(event_);
    }
    return outcome;
}

std::shared_ptr<DiskWorker> DiskWorker::of(const Memory& memory) {
    Backing& backing = Backing::of(memory);
    const std::scoped_lock lock(backing.fencing);
    std::shared_ptr<DiskWorker> worker = backing.worker.lock();
    if (!worker) {
        backing.worker = worker = std::make_shared<DiskWorker>(memory);
    }
    return worker;
}

DiskWorker::DiskWorker(const Memory& memory)
    : memory_(memory), backing_(Backing::of(memory)),
      thread_(start_thread("rflush-disk", [this] { run(); })) {}

DiskWorker::~DiskWorker() {
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
    }
    work_added_.notify_one();
    thread_.join();
}

void DiskWorker::submit(Job job) {
    {
        const std::scoped_lock lock(mutex_);
        // Drop the jobs of departed clients, which would otherwise pile up while the disk stalls.
        if (pending_.jobs.size() == pending_.jobs.capacity()) {
            std::erase_if(pending_.jobs,
                          [](const Job& old) { return old.claimant->fenced.load(); });
        }
        pending_.jobs.push_back(std::move(job));
    }
    work_added_.notify_one();
}

void DiskWorker::look_for_loss() {
    {
        const std::scoped_lock lock(mutex_);
        pending_.look_for_loss = true;
    }
    work_added_.notify_one();
}

void DiskWorker::explain_failure(std::shared_ptr<Mailbox> mailbox) {
    {
        const std::scoped_lock lock(mutex_);
        if (std::ranges::count(pending_.want_explanation, mailbox) == 0) {
            pending_.want_explanation.push_back(std::move(mailbox));
        }
    }
    work_added_.notify_one();
}

/// Takes all pending work. Returns nothing once the worker has to stop.
std::optional<DiskWorker::PendingWork> DiskWorker::take_pending(bool wait) {
    std::unique_lock lock(mutex_);
    work_added_.wait(lock, [&] {
        return !wait || stopping_ || !pending_.jobs.empty() || pending_.look_for_loss ||
               !pending_.want_explanation.empty();
    });
    return stopping_ ? std::nullopt : std::optional(std::exchange(pending_, {}));
}

// A commit needs two syncs: one for its data, then one for its word. The second is shared with the
// data of later jobs.
void DiskWorker::run() {
    std::vector<Job> jobs;
    while (std::optional<PendingWork> work = take_pending(jobs.empty())) {
        inspect(*work);
        std::ranges::move(work->jobs, std::back_inserter(jobs));
        sync(jobs);
        std::vector<Job> unfinished;
        for (Job& job : jobs) {
            if (advance(job)) {
                unfinished.push_back(std::move(job));
            }
        }
        jobs = std::move(unfinished);
    }
}

void DiskWorker::inspect(const PendingWork& work) {
    if (work.look_for_loss) {
        // If the file cannot even be examined, the next request fails with the reason.
        problem_of([&] { backing_.look_for_loss(); });
    }
    for (const std::shared_ptr<Mailbox>& mailbox : work.want_explanation) {
        mailbox->put({.problem = problem_of([&] { detail::explain_failure(backing_); })});
    }
}

/// Syncs the ranges of all jobs. If the sync fails, every job that needed it fails and is removed.
void DiskWorker::sync(std::vector<Job>& jobs) {
    std::erase_if(jobs, [](const Job& job) { return job.claimant->fenced.load(); });
    std::vector<Range> ranges;
    for (const Job& job : jobs) {
        ranges.insert(ranges.end(), job.unsynced.begin(), job.unsynced.end());
    }
    if (ranges.empty()) {
        return;
    }
    if (const auto problem = problem_of([&] { backing_.sync_file(ranges); })) {
        const auto waited = [](const Job& job) { return !job.unsynced.empty(); };
        for (const Job& job : jobs) {
            if (waited(job)) {
                job.mailbox->put({job.client, Status::failed, problem});
            }
        }
        std::erase_if(jobs, waited);
    }
}

/// Does the job's next step after a sync. True if the job needs another sync, and false if it has
/// ended.
bool DiskWorker::advance(Job& job) {
    Outcome outcome{.client = job.client};
    if (const std::optional<Header> request = std::exchange(job.store, std::nullopt)) {
        outcome.status = Status::failed;
        outcome.problem =
            problem_of([&] { outcome.status = store_word(memory_, *job.claimant, *request); });
        if (outcome.status == Status::ok && persists(*request)) {
            job.unsynced = {{request->word, sizeof(std::uint64_t)}};
            return true;
        }
    }
    job.mailbox->put(std::move(outcome));
    return false;
}

} // namespace rflush::detail
