// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "follower.hpp"

#include <rflush/follower.hpp>

namespace rflush {
namespace detail {

Follower::Follower(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options,
                   Network network)
    : coordinator_(checked(std::move(coordinator))), context_(options, std::move(network)),
      interrupt_(options.stop) {}

void Follower::watch(const std::stop_token& stop) {
    for (;;) {
        pause_for(milliseconds(500), stop);
        try {
            LogFacts facts = load_existing(*coordinator_, stop);
            context_.all_clear("coordinator", "the coordinator answers again");
            const std::scoped_lock lock(mutex_);
            news_ = std::move(facts);
        } catch (const Error& problem) {
            if (!is_stop(problem)) {
                context_.notice("coordinator", problem.what());
            }
        }
    }
}

void Follower::take_facts() {
    if (!reader_) {
        facts_ = load_existing(*coordinator_, interrupt_.token());
        // If that thread fails, the follower stays with the replicas that it knows.
        watcher_.emplace("rflush-watch", std::bind_front(&Follower::watch, this),
                         [](const Error&) {});
        reader_.emplace(context_, *coordinator_, facts_.log_id);
        reader_->use(facts_.in_sync);
    }
    const std::scoped_lock lock(mutex_);
    if (news_ && news_->log_id != facts_.log_id) {
        fail(Errc::diverged,
             "cannot follow the log '{}': another log now has that name; start over with a new "
             "follower",
             coordinator_->log_name());
    }
    if (news_) {
        facts_ = *std::exchange(news_, std::nullopt);
        reader_->use(facts_.in_sync);
    }
}

void Follower::look() {
    if (const CommitIndex found = reader_->commit_index(facts_.set_epoch);
        found.end.sequence > acknowledged_.end.sequence) {
        acknowledged_ = found;
    }
}

std::optional<Error> Follower::attempt(const std::function<void()>& step) {
    bool has_facts = false;
    try {
        take_facts();
        has_facts = true;
        step();
        context_.all_clear("reading", "reading goes on");
        return std::nullopt;
    } catch (const Trimmed&) {
        throw;
    } catch (const Error& problem) {
        if (is_stop(problem) || !(has_facts || is_transient(problem))) {
            throw;
        }
        context_.notice("reading", fmt::format("waiting: {}", problem.what()));
        return problem;
    }
}

void Follower::insist(const std::function<void()>& step) {
    const Deadline deadline(context_.options().connection.timeout);
    while (const std::optional<Error> problem = attempt(step)) {
        if (deadline.left() == 0) {
            throw Error(*problem);
        }
        interrupt_.pause(milliseconds(250));
    }
}

Sequence Follower::first() {
    Place head;
    insist([&] {
        reader_->on_replica([&](Source& source) {
            head = reader_->header_of(source, facts_.set_epoch).state.head;
        });
    });
    return head.sequence;
}

Sequence Follower::last() {
    insist([&] { look(); });
    return acknowledged_.end.sequence - 1;
}

Sequence Follower::read(Sequence from, const RecordVisitor& visit) {
    if (from > last()) {
        return from;
    }
    if (from != resume_.sequence) {
        insist([&] {
            reader_->on_replica([&](Source& source) {
                const LogHeader header = reader_->header_of(source, acknowledged_.epoch);
                if (from < header.state.head.sequence) {
                    throw Trimmed(from, header.state.head);
                }
                resume_ = place_before(source, header, from);
            });
            reader_->skip(resume_, from, acknowledged_);
        });
    }
    Record record;
    const auto step = [&] { record = reader_->next(resume_, acknowledged_); };
    for (bool more = true; more && resume_.sequence < acknowledged_.end.sequence; ++from) {
        insist(std::ref(step));
        more = visit(record);
    }
    return from;
}

// The servers' processes have no part in a commit, so there is nobody to wake a follower.
bool Follower::wait(Sequence sequence, milliseconds timeout) {
    constexpr milliseconds longest_nap(16);
    constexpr milliseconds after_failure(250);
    const Deadline deadline(timeout);
    const auto reached = [&] { return reader_ && sequence < acknowledged_.end.sequence; };
    for (milliseconds nap(1); !reached(); nap = std::min(2 * nap, longest_nap)) {
        try {
            nap = attempt([&] { look(); }) ? after_failure : nap;
        } catch (const Error& problem) {
            if (problem.code() != Errc::no_log) {
                throw;
            }
            context_.notice("reading", fmt::format("waiting: {}", problem.what()));
            nap = after_failure;
        }
        if (reached() || deadline.left() == 0) {
            break;
        }
        interrupt_.pause(std::min(nap, milliseconds(deadline.left())));
    }
    return reached();
}

} // namespace detail

struct LogFollower::Impl : detail::Follower {
    using Follower::Follower;
};

LogFollower::LogFollower(std::shared_ptr<Coordinator> coordinator, const ClusterOptions& options)
    : impl_(std::make_unique<Impl>(std::move(coordinator), options)) {}

LogFollower::LogFollower(LogFollower&&) noexcept = default;
LogFollower& LogFollower::operator=(LogFollower&&) noexcept = default;
LogFollower::~LogFollower() = default;

Sequence LogFollower::first() {
    return impl_->first();
}

Sequence LogFollower::last() {
    return impl_->last();
}

Sequence LogFollower::read(Sequence from, const RecordVisitor& visit) {
    return impl_->read(from, visit);
}

bool LogFollower::wait(Sequence sequence, std::chrono::milliseconds timeout) {
    return impl_->wait(sequence, timeout);
}

} // namespace rflush
