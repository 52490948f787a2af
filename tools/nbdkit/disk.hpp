// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "admission.hpp"
#include "pipeline.hpp"

#include <condition_variable>
#include <thread>

namespace rflush::nbd {

/// The export, across connections to the server. Any thread may call it.
///
/// When the connection is lost, requests wait while a thread of the disk's reconnects and sends the
/// unflushed writes again. If the region is no longer what the export has left there, the process
/// ends: NBD has no other way to tell a client that its flushed writes are gone.
class Disk {
public:
    /// nbdkit's exit status then. The programs use the same for data that is not as it should be.
    static constexpr int ended_status = 6;

    /// Connects, and resumes the hold that take_region() has returned. If that fails, it goes on
    /// trying as after a lost connection.
    Disk(Options options, std::uint64_t hold);

    /// Waits for a connection. The result is the same on every call.
    const ExportInfo& open();

    void read(std::uint64_t offset, MutableBytes data);
    void write(std::uint64_t offset, Bytes data, bool durable);
    void flush();

private:
    using Clock = std::chrono::steady_clock;

    template <class Request>
    void with_retry(Request request);
    std::shared_ptr<Pipeline> pipeline();
    void drop_connection(const std::shared_ptr<Pipeline>& lost, const std::exception& cause);

    std::shared_ptr<Pipeline> connect();
    void reconnect();
    void keep_connected(const std::stop_token& stop);

    const Options options_;
    const std::uint64_t hold_;
    std::stop_source closing_; ///< ends any wait for the server
    std::optional<ExportInfo> info_;
    /// It belongs to the pipeline, and between two of them to the thread that connects.
    History history_;

    std::mutex mutex_; ///< guards the members below
    std::condition_variable_any changed_;
    std::shared_ptr<Pipeline> pipeline_;
    /// Between two connections: whether every write is flushed.
    bool is_clean_ = true;
    /// When requests stop waiting for a lost server. The first request to wait sets it.
    std::optional<Clock::time_point> deadline_;
    std::string last_problem_;
    std::jthread reconnector_; ///< runs keep_connected()
};

} // namespace rflush::nbd
