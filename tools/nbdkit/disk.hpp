// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "admission.hpp"
#include "pipeline.hpp"

namespace rflush::nbd {

/// The export, across connections to the server. Any thread may call it.
///
/// A connection that is lost with every write flushed is replaced. After any other loss, all calls
/// throw for good: NBD cannot tell a new client from one that comes back and believes in its
/// writes.
class Disk {
public:
    explicit Disk(Options options) : options_(std::move(options)) {}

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
    void connect();
    void retire(const std::shared_ptr<Pipeline>& lost, const Error& cause);

    const Options options_;
    std::mutex mutex_; ///< for all below; held while connecting
    std::shared_ptr<Pipeline> pipeline_;
    std::optional<Terms> terms_;
    Witness witness_;
    Clock::time_point patience_ends_;
    std::optional<Error> refusal_; ///< the answer to every request until next_try_
    Clock::time_point next_try_;
};

} // namespace rflush::nbd
