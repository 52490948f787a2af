// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "event_loop.hpp"

namespace rflush::detail {
namespace {

template <class Action>
class ScopeExit {
public:
    explicit ScopeExit(Action action) : action_(std::move(action)) {}
    ScopeExit(const ScopeExit&) = delete;
    ScopeExit& operator=(const ScopeExit&) = delete;
    ~ScopeExit() { action_(); }

private:
    Action action_;
};

} // namespace

EventLoop::EventLoop(const Context& context, Coordinator& coordinator, EngineOptions options)
    : context_(context), coordinator_(coordinator),
      driver_(
          std::move(options), [this](Driver&, Action& action) { take(action); }, false),
      on_stop_(context.options().stop, [this] { end(stopped()); }) {}

void EventLoop::end(const Error& cause) {
    const Lock lock(mutex_);
    engine().end(cause);
    eventfd_write(wake_.get(), 1);
    step();
}

void EventLoop::start_blocking_call(
    ConnectionId connection, std::function<std::function<void()>(const std::stop_token&)> work) {
    BlockingCall& call = blocking_calls_.emplace_back();
    call.connection = connection;
    const auto finish = [this, &call](std::function<void()> report) {
        call.report = std::move(report);
        call.is_done = true;
        eventfd_write(wake_.get(), 1);
    };
    const auto on_failure = [this, connection, finish](const Error& problem) {
        finish([this, connection, problem] {
            connection != 0 ? engine().on_failed(connection, problem, false)
                            : engine().on_coordinator_failed(problem);
        });
    };
    const auto body = [work = std::move(work), finish, on_failure](const std::stop_token& stop) {
        if (const auto problem = problem_of([&] { finish(work(stop)); })) {
            on_failure(*problem);
        }
    };
    if (const auto problem =
            problem_of([&] { call.task.emplace("rflush-call", body, on_failure); })) {
        on_failure(*problem);
    }
}

void EventLoop::take(Action& action) {
    using Report = std::function<void()>;
    if (auto* notice = std::get_if<action::Notice>(&action)) {
        notices_.push_back(std::move(*notice));
    } else if (const auto* connect = std::get_if<action::Connect>(&action)) {
        start_blocking_call(connect->connection,
                            [this, order = *connect](const std::stop_token& stop) -> Report {
                                ConnectOptions options = context_.options().connection;
                                options.timeout = order.timeout;
                                const auto channel = std::make_shared<std::unique_ptr<Channel>>(
                                    context_.network().open_channel(order.address, options, stop));
                                return [this, channel, id = order.connection] {
                                    driver_.attach(id, std::move(*channel));
                                };
                            });
    } else if (const auto* disconnect = std::get_if<action::Disconnect>(&action)) {
        for (BlockingCall& call : blocking_calls_) {
            if (call.connection == disconnect->connection && call.task) {
                call.task->request_stop();
            }
        }
    } else if (auto* store = std::get_if<action::StoreFacts>(&action)) {
        start_blocking_call(
            0, [this, facts = std::move(store->facts)](const std::stop_token& stop) -> Report {
                return [this, stored = coordinator_.store(facts, stop)] {
                    engine().on_stored(stored);
                };
            });
    } else {
        start_blocking_call(0, [this](const std::stop_token& stop) -> Report {
            return [this, facts = coordinator_.load(stop)] { engine().on_loaded(facts); };
        });
    }
}

/// Tells the engine who is about to append. True if the open batch waits for them.
bool EventLoop::is_gathering() {
    engine().set_oldest_awaited(awaited_.empty() ? 0 : *awaited_.begin());
    engine().set_appends_coming(appends_coming != 0);
    return engine().is_gathering();
}

void EventLoop::step() {
    is_gathering();
    constexpr std::size_t most_rounds = 8; // then other threads get their turn
    driver_.step(most_rounds);
    const Place acknowledged = engine().backlog().acknowledged();
    const bool has_ended = engine().stage() == Engine::Stage::ended;
    if (news_.get() >= 0 && (acknowledged != reported_ || has_ended) &&
        !std::exchange(has_news_, true)) {
        eventfd_write(news_.get(), 1);
    }
    if ((std::exchange(notified_, acknowledged) != acknowledged && has_returning_callers()) ||
        has_ended) {
        changed_.notify_all();
    }
}

/// Whether a record has been acknowledged whose caller has yet to wake up.
bool EventLoop::has_returning_callers() {
    return !awaited_.empty() && *awaited_.begin() < engine().backlog().acknowledged().sequence;
}

/// Wakes a sleeper to poll, unless a thread does so already or is about to pass here.
void EventLoop::hand_over() {
    if (!is_polled_ && sleepers_ != 0 && !has_returning_callers()) {
        changed_.notify_one();
    }
}

// The callback may ask the log for its state, so it runs without the lock.
void EventLoop::deliver_notices(Lock& lock) {
    const std::vector<action::Notice> notices = std::exchange(notices_, {});
    lock.unlock();
    const ScopeExit relock([&] { lock.lock(); });
    for (const action::Notice& notice : notices) {
        notice.is_all_clear ? context_.all_clear(notice.topic, notice.text)
                            : context_.notice(notice.topic, notice.text);
    }
}

// Other threads may step meanwhile. A completion that one of them collects still wakes this poll,
// and the engine's review timer limits a sleep to 50 ms.
void EventLoop::poll(Lock& lock, milliseconds longest) {
    if (longest == milliseconds::zero() || !driver_.arm()) {
        Driver::Sleep sleep = driver_.prepare_sleep();
        sleep.fds.push_back({.fd = wake_.get(), .events = POLLIN, .revents = 0});
        is_polled_ = true;
        lock.unlock();
        const std::optional<Error> problem =
            problem_of([&] { wait_for(sleep.fds, Deadline(std::min(sleep.time, longest))); });
        lock.lock();
        is_polled_ = false;
        if (problem) {
            engine().end(*problem);
        }
        driver_.wake(sleep);
        if (sleep.fds.back().revents != 0) {
            consume(wake_);
            engine().set_time(Clock::now());
            blocking_calls_.remove_if(
                [](BlockingCall& call) { return call.is_done && (call.report(), true); });
        }
    }
    step();
    if (other_waiters_ != 0 && sleepers_ != 0) {
        changed_.notify_all();
    }
}

bool EventLoop::wait_until(Lock& lock, const std::function<bool()>& is_done, milliseconds timeout) {
    ++calls_;
    if (!is_gathering() || other_waiters_ != 0) {
        step();
    }
    for (const Deadline deadline(timeout); !is_done();) {
        engine().throw_if_ended();
        const milliseconds left(deadline.left());
        if (!engine().actions().empty()) { // `is_done` has asked for a read
            step();
        } else if (!notices_.empty() && !engine().is_established()) {
            // Later ones are left to the background thread, so that a slow callback holds up no
            // append.
            deliver_notices(lock);
        } else if (left == milliseconds::zero()) {
            return false;
        } else if (is_polled_ || has_returning_callers()) {
            ++sleepers_;
            // A timer costs a sleep several thousand instructions.
            timeout == milliseconds::max() ? changed_.wait(lock)
                                           : void(changed_.wait_for(lock, left));
            --sleepers_;
        } else {
            poll(lock, left);
        }
    }
    return true;
}

bool EventLoop::await(Lock& lock, const std::function<bool()>& is_done, milliseconds timeout) {
    ++other_waiters_;
    const ScopeExit leave([this] {
        --other_waiters_;
        hand_over();
    });
    return wait_until(lock, is_done, timeout);
}

bool EventLoop::await_record(Lock& lock, Sequence sequence, milliseconds timeout) {
    const auto is_done = [&] { return sequence < engine().backlog().acknowledged().sequence; };
    if (is_done() || timeout <= milliseconds::zero()) {
        return is_done() || (engine().throw_if_ended(), false);
    }
    const auto entry = awaited_.insert(sequence);
    const ScopeExit hand_over_at_last([this] { hand_over(); });
    bool done = false;
    {
        const ScopeExit leave([&] { awaited_.erase(entry); });
        done = wait_until(lock, std::ref(is_done), timeout);
    }
    // The open batch may have been kept open for this thread's next append.
    if (engine().backlog().has_open_batch() && !is_gathering()) {
        step();
    }
    return done;
}

int EventLoop::news_fd() {
    if (news_.get() < 0) {
        news_ = make_event();
        step();
    }
    return news_.get();
}

void EventLoop::take_news() {
    const Place acknowledged = engine().backlog().acknowledged();
    if (std::exchange(reported_, acknowledged) == acknowledged) {
        engine().throw_if_ended();
    }
    if (engine().stage() != Engine::Stage::ended && std::exchange(has_news_, false)) {
        consume(news_);
    }
}

// While callers keep coming, sleeping on the channels would wake this thread for each of their
// completions. So it then only looks in now and again, for the timers and the blocking calls.
void EventLoop::run_in_background(const std::stop_token& stop,
                                  const std::function<void()>& after_round) {
    constexpr milliseconds nap(2);
    const std::stop_callback on_stop(stop, [this] { eventfd_write(wake_.get(), 1); });
    Lock lock(mutex_);
    for (std::uint64_t calls = calls_;
         !stop.stop_requested() && engine().stage() != Engine::Stage::ended;) {
        const bool has_callers =
            std::exchange(calls, calls_) != calls_ || is_polled_ || sleepers_ != 0;
        if (!is_polled_) {
            poll(lock, has_callers ? milliseconds::zero() : milliseconds::max());
        }
        after_round();
        hand_over();
        if (!notices_.empty()) {
            deliver_notices(lock);
        } else if (has_callers) {
            lock.unlock();
            std::this_thread::sleep_for(nap);
            lock.lock();
        }
    }
    deliver_notices(lock);
}

} // namespace rflush::detail
