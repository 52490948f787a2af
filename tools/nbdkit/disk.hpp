// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "admission.hpp"
#include "pipeline.hpp"

#include <thread>

namespace rflush::nbd {

/// The export, across connections to the server. Any thread may call it.
///
/// If the connection is lost while every write is flushed, the disk reconnects. If a write may have
/// been lost, or another writer has had the region, all later calls throw. NBD cannot tell a new
/// client from a returning one that still relies on its writes.
class Disk {
public:
    /// Connects, and resumes the hold that take_region() has returned.
    Disk(Options options, std::uint64_t hold);

    /// Connects if need be. The result is the same on every call.
    const ExportInfo& open();

    void read(std::uint64_t offset, MutableBytes data);
    void write(std::uint64_t offset, Bytes data, bool durable);
    void flush();

private:
    using Clock = std::chrono::steady_clock;

    template <class Request>
    void with_retry(Request request);
    std::shared_ptr<Pipeline> pipeline();
    Connection resume();
    void connect();
    void drop_connection(const std::shared_ptr<Pipeline>& lost, const Error& cause);
    void end(const Error& cause, std::string_view why);
    [[nodiscard]] bool has_ended() const noexcept { return next_try_ == Clock::time_point::max(); }
    void keep_connected(const std::stop_token& stop);
    void check_connection();

    const Options options_;
    const std::uint64_t hold_;
    std::stop_source closing_; ///< ends any wait for the server
    std::mutex mutex_;         ///< guards the members below; held while connecting
    std::shared_ptr<Pipeline> pipeline_;
    std::optional<ExportInfo> info_;
    Fingerprint fingerprint_;
    /// When requests stop waiting for a lost server. The first request to wait sets it.
    std::optional<Clock::time_point> retry_deadline_;
    std::optional<Error> refusal_; ///< the answer to every request until next_try_
    Clock::time_point next_try_;
    std::jthread reconnector_; ///< runs keep_connected()
};

} // namespace rflush::nbd
