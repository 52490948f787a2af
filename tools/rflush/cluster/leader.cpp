// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "leader.hpp"
#include "probe.hpp"

namespace rflush::detail {

Leader::Leader(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
               Network network, EngineOptions::Purpose purpose)
    : coordinator_(checked(std::move(coordinator))), context_(options, std::move(network)) {
    campaign(purpose);
    const auto run = [this](const std::stop_token& stop) {
        loop_->run_in_background(stop,
                                 [this] { lease_->want(!loop_->engine().tracker().is_cut_off()); });
        lease_.reset();
    };
    background_.emplace("rflush-log", run, [this](const Error& problem) {
        loop_->end(problem);
        lease_.reset();
    });
}

Leader::~Leader() {
    background_.reset();
    try {
        auto lock = loop_->lock();
        loop_->engine().close();
        loop_->await(lock, [&] { return loop_->engine().is_idle(); }, std::chrono::seconds(3));
    } catch (const std::exception&) {
        return; // the commit index is only a hint
    }
}

void Leader::campaign(EngineOptions::Purpose purpose) {
    const ClusterOptions& options = context_.options();
    const std::string candidate = new_candidate();
    // Until the log is known to be there, silence is more likely a wrong address than an outage.
    const Deadline first_contact(options.connection.timeout);
    bool is_known = false;
    std::optional<Task> trial;
    for (unsigned int failures = 0;;) {
        try {
            const std::string holder = coordinator_->hold(candidate, options.lease, options.stop);
            if (holder != candidate) {
                is_known = true;
                context_.notice("campaign", fmt::format("standing by: {} has the lease", holder));
                if (!trial) {
                    trial.emplace("rflush-standby", std::bind_front(&Leader::try_replicas, this),
                                  [](const Error&) {});
                }
                pause_for(milliseconds(100), options.stop);
                continue;
            }
            trial.reset();
            lease_.emplace(*coordinator_, candidate, options.lease);
            is_known = is_known || coordinator_->load(options.stop).log_exists();
            take_over(purpose, failures);
            return;
        } catch (const Error& problem) {
            loop_.reset();
            lease_.reset();
            const bool may_wait = is_known && purpose == EngineOptions::Purpose::write;
            if (!is_transient(problem) || (!may_wait && first_contact.left() == 0)) {
                throw;
            }
            context_.notice("campaign", fmt::format("waiting: {}", problem.what()));
        }
        // The lease stays free for longer than another standby takes to see that.
        ++failures;
        pause_for(milliseconds(600), options.stop);
    }
}

// A standby connects to each replica once, so that a wrong key or a missing --allow shows before
// the takeover. The first connection after a partition is also the slow one: if a server's ARP
// entry for this machine has failed, its connection manager can take a second to answer.
void Leader::try_replicas(const std::stop_token& stop) {
    for (std::vector<Endpoint> reached;; pause_for(milliseconds(1000), stop)) {
        const LogFacts facts = coordinator_->load(stop);
        std::vector<Endpoint> left = facts.replicas;
        std::erase_if(left, std::bind_front(contains, reached));
        if (left.empty() && facts.log_exists()) {
            return;
        }
        for (const Probe& probe : probe_all(context_, left, facts.log_id, stop)) {
            probe.problem
                ? context_.notice("trial of " + to_string(probe.endpoint),
                                  std::string("standing by, but ") + probe.problem->what())
                : reached.push_back(probe.endpoint);
        }
    }
}

void Leader::take_over(EngineOptions::Purpose purpose, unsigned int failures) {
    const ClusterOptions& options = context_.options();
    loop_.emplace(context_, *coordinator_,
                  EngineOptions{.purpose = purpose,
                                .replicas = options.replicas,
                                .log_name = coordinator_->log_name(),
                                .timeout = std::min<milliseconds>(options.connection.timeout,
                                                                  std::chrono::years(1)),
                                .replica_timeout = options.replica_timeout,
                                .lease = options.lease,
                                .min_replicas = options.min_replicas,
                                .scrub_rate = options.scrub_rate,
                                .failed_takeovers = failures,
                                .retained = std::uint64_t{4} << 20});
    auto lock = loop_->lock();
    const Engine& engine = loop_->engine();
    loop_->await(lock, [&] {
        lease_->want(engine.stage() != Engine::Stage::leading || !engine.tracker().is_cut_off());
        return engine.is_established();
    });
    epoch_ = engine.epoch();
    loop_->take_news();
    loop_->deliver_notices(lock);
}

Sequence Leader::stage(EventLoop::Lock& lock, std::span<const Bytes> records,
                       std::uint64_t most_waiting) {
    const std::uint64_t size = space_for(records);
    ++loop_->appends_coming;
    const std::scoped_lock numbering(numbering_);
    lock = loop_->lock();
    --loop_->appends_coming;
    Engine& engine = loop_->engine();
    const Place end = engine.index().end();
    engine.check_room(size);
    if (const std::uint64_t waiting = end.position - engine.backlog().acknowledged().position;
        waiting >= most_waiting) {
        fail(std::make_error_code(std::errc::resource_unavailable_try_again),
             "cannot post an append: {} bytes wait to be acknowledged; wait for an earlier ticket",
             waiting);
    }
    if (size <= largest_operation) {
        engine.append(records);
    } else {
        // Copying a large append takes long, and meanwhile the replicas have to be served.
        lock.unlock();
        std::vector<std::byte> encoded(size);
        encode_records(records, end.sequence, epoch_, encoded);
        lock.lock();
        engine.append_encoded(std::move(encoded));
    }
    return engine.index().end().sequence - 1;
}

Sequence Leader::append(std::span<const Bytes> records) {
    EventLoop::Lock lock;
    const Sequence last = stage(lock, records, UINT64_MAX);
    loop_->await_record(lock, last, milliseconds::max());
    return last;
}

AppendTicket Leader::post_append(std::span<const Bytes> records) {
    EventLoop::Lock lock;
    const Sequence last = stage(lock, records, std::uint64_t{64} << 20);
    loop_->step();
    return {epoch_, last};
}

bool Leader::wait(AppendTicket ticket, milliseconds timeout) {
    auto lock = loop_->lock();
    if (ticket.sequence != 0 &&
        (ticket.epoch != epoch_ || ticket.sequence >= loop_->engine().index().end().sequence)) {
        fail(invalid_argument(),
             "cannot wait for record {} of epoch {}: that ticket is not this writer's",
             ticket.sequence, ticket.epoch);
    }
    return loop_->await_record(lock, ticket.sequence, timeout);
}

int Leader::fd() {
    const auto lock = loop_->lock();
    return loop_->news_fd();
}

Sequence Leader::progress() {
    const auto lock = loop_->lock();
    loop_->take_news();
    return loop_->engine().backlog().acknowledged().sequence - 1;
}

void Leader::read(Sequence from, const RecordVisitor& visit) {
    auto lock = loop_->lock();
    Engine& engine = loop_->engine();
    const Place start = start_of_read(engine, from, reached_);
    const Place end = engine.backlog().acknowledged();
    lock.unlock();
    const auto fill = [&](Scan& scan) {
        auto filling = loop_->lock();
        loop_->await(filling, [&] { return engine.fill(scan, end.position); });
    };
    const Place reached = visit_records(start, from, end, fill, visit);
    lock.lock();
    reached_ = reached;
}

void Leader::trim(Sequence first) {
    auto lock = loop_->lock();
    loop_->engine().trim(first);
    loop_->await(lock, [&] { return loop_->engine().is_trimmed_to(first); });
}

std::string Leader::why_waiting() {
    const auto lock = loop_->lock();
    return loop_->engine().tracker().why_waiting();
}

Sequence Leader::first() {
    const auto lock = loop_->lock();
    return loop_->engine().index().head().sequence;
}

Sequence Leader::last() {
    const auto lock = loop_->lock();
    return loop_->engine().backlog().acknowledged().sequence - 1;
}

std::uint64_t Leader::free_space() {
    const auto lock = loop_->lock();
    return loop_->engine().free_space();
}

std::vector<Endpoint> Leader::in_sync() {
    const auto lock = loop_->lock();
    return addresses_of(loop_->engine().tracker().in_sync());
}

} // namespace rflush::detail
