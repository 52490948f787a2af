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
    engine_.set_time(Clock::now());
    if (engine_.wants(connection)) {
        const RegionInfo region = channel->region();
        channels_.emplace(connection, std::move(channel));
        engine_.on_connected(connection, region);
    }
}

// Completions are collected after the clock is read, so a pause of this process causes no time-out.
void Driver::collect() {
    engine_.set_time(Clock::now());
    for (const auto& [connection, channel] : channels_) {
        completions_.clear();
        std::optional<Error> problem =
            problem_of([&, &one = channel] { one->collect(completions_); });
        for (Completion& completion : completions_) {
            engine_.on_completed(connection, std::move(completion));
        }
        if (problem) {
            const auto cause =
                explains_ ? problem_of([&one = channel] { one->explain(); }) : std::nullopt;
            engine_.on_failed(connection, cause.value_or(*problem), channel->closed_by_peer());
        }
    }
}

void Driver::step(std::size_t most_rounds) {
    do {
        collect();
        engine_.advance();
        actions_.clear();
        actions_.swap(engine_.actions());
        for (Action& action : actions_) {
            if (auto* post = std::get_if<action::Post>(&action)) {
                channels_.at(post->connection)->post(std::move(post->operation));
                continue;
            }
            if (const auto* disconnect = std::get_if<action::Disconnect>(&action)) {
                channels_.erase(disconnect->connection);
            }
            handler_(*this, action);
        }
    } while (!actions_.empty() && --most_rounds != 0);
}

bool Driver::arm() {
    bool has_armed = false;
    for (const auto& [connection, channel] : channels_) {
        has_armed |= channel->arm();
    }
    return has_armed;
}

Driver::Sleep Driver::prepare_sleep() const {
    Sleep sleep;
    for (const auto& [connection, channel] : channels_) {
        sleep.channels.push_back(channel);
        std::ranges::copy(channel->descriptors(), std::back_inserter(sleep.fds));
    }
    const Time now = Clock::now();
    if (actions_.empty()) { // otherwise the last step was cut short
        sleep.time = std::chrono::ceil<milliseconds>(std::max(engine_.wake_at(), now) - now);
    }
    return sleep;
}

void Driver::wake(const Sleep& sleep) {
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
