// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "driver.hpp"

#include "../common/fail.hpp"
#include "../common/proof.hpp"

namespace rflush::detail {
namespace {

EngineOptions seeded(EngineOptions options) {
    options.seed = random_value<std::uint64_t>();
    return options;
}

} // namespace

Driver::Driver(EngineOptions options, ActionHandler handler, bool explains)
    : engine_(seeded(std::move(options)), Clock::now()), handler_(std::move(handler)),
      explains_(explains) {}

void Driver::attach(ConnectionId connection, std::unique_ptr<Channel> channel) {
    if (engine_.wants(connection)) {
        channels_.push_back({connection, std::move(channel)});
    }
}

void Driver::collect(Attached& attached) {
    Channel& channel = *attached.channel;
    std::optional<Error> problem = problem_of([&] { channel.collect(completions_); });
    for (Completion& completion : completions_) {
        --attached.outstanding;
        engine_.on_completed(attached.connection, std::move(completion));
    }
    completions_.clear();
    if (problem) {
        const auto cause = explains_ ? problem_of([&] { channel.explain(); }) : std::nullopt;
        engine_.on_failed(attached.connection, cause.value_or(*problem), channel.closed_by_peer());
    }
}

void Driver::step(std::size_t most_rounds) {
    std::size_t round = 0;
    bool may_have_waited = false;
    do {
        actions_.clear(); // first, so that the backlog can use their buffers again
        // The clock is read before the completions, so a pause of this process causes no time-out.
        // The second round is usually the last, and follows the first's posts at once.
        if (round != 1 || may_have_waited) {
            engine_.set_time(Clock::now());
        }
        for (Attached& one : channels_) {
            if (std::exchange(one.is_new, false)) {
                engine_.on_connected(one.connection, one.channel->region());
            }
            if (one.outstanding != 0 || may_have_news_) {
                collect(one);
            }
        }
        may_have_news_ = false;
        engine_.advance();
        if (engine_.actions().empty()) {
            return;
        }
        actions_.swap(engine_.actions());
        for (Action& action : actions_) {
            if (auto* post = std::get_if<action::Post>(&action)) {
                Attached& one =
                    *std::ranges::find(channels_, post->connection, &Attached::connection);
                ++one.outstanding;
                one.channel->post(std::move(post->operation));
                continue;
            }
            if (const auto* disconnect = std::get_if<action::Disconnect>(&action)) {
                std::erase_if(channels_, [&](const Attached& one) {
                    return one.connection == disconnect->connection;
                });
            }
            handler_(*this, action);
            may_have_waited = true;
        }
    } while (++round != most_rounds);
}

bool Driver::arm() {
    bool has_armed = false;
    may_have_news_ = true;
    for (const Attached& one : channels_) {
        has_armed |= one.channel->arm();
    }
    return has_armed;
}

Driver::Sleep Driver::prepare_sleep() const {
    Sleep sleep;
    for (const Attached& one : channels_) {
        sleep.channels.push_back(one.channel);
        std::ranges::copy(one.channel->descriptors(), std::back_inserter(sleep.fds));
    }
    const Time now = Clock::now();
    if (actions_.empty()) { // otherwise the last step was cut short
        sleep.time = std::chrono::ceil<milliseconds>(std::max(engine_.wake_at(), now) - now);
    }
    return sleep;
}

void Driver::wake(const Sleep& sleep) {
    may_have_news_ = true;
    for (std::size_t i = 0; i < sleep.channels.size(); ++i) {
        sleep.channels[i]->take_events(std::span(sleep.fds).subspan(2 * i, 2));
    }
}

Place start_of_read(const Engine& engine, Sequence from, Place reached) {
    engine.throw_if_ended();
    const Place end = engine.backlog().acknowledged();
    check_sequence("read from", from, engine.index().head().sequence, end.sequence - 1);
    const Place start = from == end.sequence ? end : engine.index().before_sequence(from);
    return reached.sequence > start.sequence && reached.sequence <= from ? reached : start;
}

Place visit_records(Place start, Sequence from, Place end, const std::function<void(Scan&)>& fill,
                    const RecordVisitor& visit) {
    Scan scan{start};
    for (bool wants_more = true; wants_more && scan.place != end; scan.pop()) {
        while (scan.ready.bytes.empty()) {
            try {
                fill(scan);
            } catch (const Trimmed& trimmed) {
                if (trimmed.head.sequence > from) {
                    throw Trimmed(from, trimmed.head);
                }
                scan = {trimmed.head};
            }
        }
        if (scan.place.sequence == from) {
            wants_more = visit(decode_record(scan.front()));
            ++from;
        }
    }
    return scan.place;
}

} // namespace rflush::detail
