// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "admission.hpp"
#include "pipeline.hpp"

#include <thread>

namespace rflush::nbd {

/// The export, across connections to the server. Any thread may call it.
///
/// A connection that is lost with every write flushed is replaced. After any other loss, all calls
/// throw for good: NBD cannot tell a new client from one that comes back and believes in its
/// writes. They also do once another writer has had the region.
class Disk {
public:
    /// Connects, and resumes the hold that take_region() has returned.
    Disk(Options options, std::uint64_t hold);

    /// Connects if need be. The terms never change.
    const Terms& open();

    void read(std::uint64_t offset, MutableBytes data);
    void write(std::uint64_t offset, Bytes data, bool durable);
    void flush();

private:
    using Clock = std::chrono::steady_clock;

    template <class Request>
    void carry_out(Request request);
    std::shared_ptr<Pipeline> pipeline();
    Connection resume();
    void connect();
    void retire(const std::shared_ptr<Pipeline>& lost, const Error& cause);
    void end(const Error& cause, std::string_view why);
    [[nodiscard]] bool has_ended() const noexcept { return next_try_ == Clock::time_point::max(); }
    void keep_connected(const std::stop_token& stop);
    void check_connection();

    const Options options_;
    const std::uint64_t hold_;
    std::stop_source closing_; ///< ends any wait for the server
    std::mutex mutex_;         ///< for all below; held while connecting
    std::shared_ptr<Pipeline> pipeline_;
    std::optional<Terms> terms_;
    Witness witness_;
    /// How long requests wait for a lost server, counted from the first of them.
    std::optional<Clock::time_point> patience_ends_;
    std::optional<Error> refusal_; ///< the answer to every request until next_try_
    Clock::time_point next_try_;
    std::jthread keeper_; ///< runs keep_connected()
};

} // namespace rflush::nbd
