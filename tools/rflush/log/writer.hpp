// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "driver.hpp"

namespace rflush::detail {

/// What is behind a Log. Each call drives the engine on the caller's thread until that is idle.
class Writer {
public:
    /// The engine's time-out is the connection's.
    Writer(OpenChannel open, EngineOptions options, const ConnectOptions& connection = {});

    Sequence stage(std::span<const Bytes> records);
    Sequence sync();
    void read(Sequence from, const RecordVisitor& visit);
    void trim(Sequence first);
    void add(const Endpoint& replica);
    void drop(const Endpoint& replica);
    /// Leaves the commit index on the replicas, if that takes no more than a moment.
    void close();

    [[nodiscard]] const Engine& engine() const noexcept { return driver_->engine(); }
    [[nodiscard]] std::vector<Endpoint> replicas() const;
    [[nodiscard]] std::uint64_t epoch() const noexcept { return engine().epoch(); }
    [[nodiscard]] Sequence first() const noexcept { return engine().index().head().sequence; }
    [[nodiscard]] Sequence last() const noexcept {
        return engine().backlog().acknowledged().sequence - 1;
    }

private:
    void run(milliseconds limit = milliseconds::max());
    void await_idle(milliseconds limit);
    void throw_if_failed() const;

    /// It is apart, so that a writer can be moved.
    std::unique_ptr<Driver> driver_;
    Place reached_;
};

EngineOptions options_for(const std::vector<Endpoint>& replicas, std::uint64_t epoch,
                          const LogIntent& intent = {});

} // namespace rflush::detail
