// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/system.hpp"
#include "channel.hpp"
#include "core/engine.hpp"

namespace rflush::detail {

using Clock = std::chrono::steady_clock;

/// An engine with its channels and a real clock. It is not for several threads at once.
class Driver {
public:
    using ActionHandler = std::function<void(Driver&, Action&)>;

    /// `handler` gets the actions that may wait: connecting, and calls to the coordinator. It
    /// also gets the notices and disconnections. With `explains`, a failure costs a wait for the
    /// server's word on its cause.
    Driver(EngineOptions options, ActionHandler handler, bool explains);

    [[nodiscard]] Engine& engine() noexcept { return engine_; }
    [[nodiscard]] const Engine& engine() const noexcept { return engine_; }

    /// Takes a channel that the engine has asked for. The engine hears of it in the next round, so
    /// that the time that other connections take does not count as this one's silence.
    void attach(ConnectionId connection, std::unique_ptr<Channel> channel);

    /// Passes completions to the engine and its actions on, until there are no more. Where
    /// operations complete as they are posted, that would be a whole catch-up, hence the limit.
    void step(std::size_t most_rounds = SIZE_MAX);

    /// What to sleep on. The channels are kept alive, so that another thread may step() meanwhile.
    struct Sleep {
        std::vector<std::shared_ptr<Channel>> channels;
        std::vector<pollfd> fds; ///< two for each channel; the caller may add more
        milliseconds time{};     ///< until the engine is due
    };
    /// Nothing is missed in a sleep that follows a step() after this has returned false.
    bool arm();
    [[nodiscard]] Sleep prepare_sleep() const;
    /// Takes the descriptors as poll() has left them. A step() has to follow.
    void wake(const Sleep& sleep);

private:
    struct Attached {
        ConnectionId connection;
        std::shared_ptr<Channel> channel;
        bool is_new = true; ///< the engine has yet to hear of it
        std::size_t outstanding = 0;
    };

    void collect(Attached& attached);

    Engine engine_;
    ActionHandler handler_;
    bool explains_;
    bool may_have_news_ = false; ///< even on a channel with no operation outstanding
    std::vector<Attached> channels_;
    std::vector<Action> actions_;
    std::vector<Completion> completions_;
};

/// Visits the acknowledged records from `from` up to the place `end`, starting to look at `start`.
/// `fill` must wait until Engine::fill() has succeeded. Returns the place where it has stopped.
Place visit_records(Place start, Sequence from, Place end, const std::function<void(Scan&)>& fill,
                    const RecordVisitor& visit);

/// Where to start looking for a record. `reached` is where the last read has stopped, so that
/// reading in pages costs no more than reading at once. Throws if the record is not in the log.
Place start_of_read(const Engine& engine, Sequence from, Place reached);

} // namespace rflush::detail
