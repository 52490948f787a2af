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
    ordered_.notify_one();
    thread_.join();
}

void DiskWorker::submit(Job job) {
    {
        const std::scoped_lock lock(mutex_);
        // While the disk stalls, clients that ask and leave would pile up here.
        if (orders_.jobs.size() == orders_.jobs.capacity()) {
            std::erase_if(orders_.jobs, [](const Job& old) { return old.claimant->fenced.load(); });
        }
        orders_.jobs.push_back(std::move(job));
    }
    ordered_.notify_one();
}

void DiskWorker::look_for_loss() {
    {
        const std::scoped_lock lock(mutex_);
        orders_.look_for_loss = true;
    }
    ordered_.notify_one();
}

void DiskWorker::explain_failure(std::shared_ptr<Mailbox> mailbox) {
    {
        const std::scoped_lock lock(mutex_);
        if (std::ranges::count(orders_.want_explanation, mailbox) == 0) {
            orders_.want_explanation.push_back(std::move(mailbox));
        }
    }
    ordered_.notify_one();
}

/// Nothing once the worker is to stop.
std::optional<DiskWorker::Orders> DiskWorker::take_orders(bool wait) {
    std::unique_lock lock(mutex_);
    ordered_.wait(lock, [&] {
        return !wait || stopping_ || !orders_.jobs.empty() || orders_.look_for_loss ||
               !orders_.want_explanation.empty();
    });
    return stopping_ ? std::nullopt : std::optional(std::exchange(orders_, {}));
}

// A commit takes two rounds, so its word shares a sync with the data of those that came later.
void DiskWorker::run() {
    std::vector<Job> jobs;
    while (std::optional<Orders> orders = take_orders(jobs.empty())) {
        inspect(*orders);
        std::ranges::move(orders->jobs, std::back_inserter(jobs));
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

void DiskWorker::inspect(const Orders& orders) {
    if (orders.look_for_loss) {
        // If the file cannot even be examined, the next request fails with the reason.
        problem_of([&] { backing_.look_for_loss(); });
    }
    for (const std::shared_ptr<Mailbox>& mailbox : orders.want_explanation) {
        mailbox->put({.problem = problem_of([&] { detail::explain_failure(backing_); })});
    }
}

/// Persists what the jobs are waiting for. If that fails, all who waited fail, and are removed.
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

/// Takes the step that follows a sync. True if the job needs another, and false if it has ended.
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
