// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk.hpp"

#include "nbdkit.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

namespace rflush::nbd {
namespace {

using std::chrono::milliseconds;

// nbdkit_shutdown() would wait for the clients to leave, and then exit with 0.
[[noreturn]] void end_export(std::string_view why) {
    nbdkit_error("%s", fmt::format("{}, so this export has ended; disconnect its clients, and then "
                                   "restart nbdkit",
                                   why)
                           .c_str());
    _exit(Disk::ended_status);
}

} // namespace

Disk::Disk(Options options, std::uint64_t hold) : options_(std::move(options)), hold_(hold) {
    // nbdkit has reported success by now, and its clients would wait for ever if it ended.
    try {
        pipeline_ = connect();
    } catch (const Error& problem) {
        drop_connection(nullptr, problem);
    }
    reconnector_ = std::jthread([this](const std::stop_token& stop) { keep_connected(stop); });
}

/// Returns once every write of the history is durable.
std::shared_ptr<Pipeline> Disk::connect() {
    Connection connection(options_.server, resuming(options_, hold_), closing_.get_token());
    const ExportInfo info = admit(connection, options_);
    if (!info_) {
        info_ = info;
    }
    if (info != info_) {
        throw Error(Errc::foreign_region, "its size or its guarantees have changed");
    }
    if (!history_.matches(connection)) {
        throw Error(Errc::foreign_region, "its contents have changed: it is another region or an "
                                          "older copy, or another client has written to it");
    }
    const Pipeline::Policy policy{
        .placement = info.placement.value_or(Placement::persistent),
        .flush_region = options_.flush_region.value_or(connection.prefers_region_flush()),
        .holds_region = hold_ != 0,
        .most_unflushed = options_.most_unflushed,
        .timeout = options_.connection.timeout};
    const auto pipeline = std::make_shared<Pipeline>(std::move(connection), policy, history_);
    pipeline->flush();
    return pipeline;
}

void Disk::reconnect() {
    const std::string server = to_string(options_.server);
    const std::uint64_t unflushed = history_.end() - history_.flushed();
    try {
        std::shared_ptr<Pipeline> fresh = connect();
        nbdkit_error("%s", fmt::format("{} is back; sent {} unflushed write{} again", server,
                                       unflushed, unflushed == 1 ? "" : "s")
                               .c_str());
        const std::lock_guard lock(mutex_);
        pipeline_ = std::move(fresh);
        changed_.notify_all();
    } catch (const Error& problem) {
        if (problem.code() == Errc::in_use) {
            end_export(
                fmt::format("another client may have written to the region ({})", problem.what()));
        }
        if (problem.code() == Errc::foreign_region || problem.code() == Errc::not_persistent) {
            end_export(fmt::format("{} no longer serves the exported region ({})", server,
                                   problem.what()));
        }
        throw;
    }
}

// The hold lasts only as long as a connection, so a lost connection is replaced even if no request
// comes.
void Disk::keep_connected(const std::stop_token& stop) {
    constexpr milliseconds shortest_pause(50);
    constexpr milliseconds longest_pause(1000);
    const std::stop_callback close(stop, [this] { closing_.request_stop(); });
    std::unique_lock lock(mutex_);
    for (milliseconds pause = longest_pause; !stop.stop_requested();) {
        const bool was_connected = pipeline_ != nullptr;
        changed_.wait_for(lock, stop, pause, [&] { return was_connected && !pipeline_; });
        std::shared_ptr<Pipeline> current = pipeline_;
        pause = current         ? longest_pause
                : was_connected ? shortest_pause
                                : std::min(2 * pause, longest_pause);
        lock.unlock();
        try {
            current ? current->check() : reconnect();
        } catch (const std::exception& problem) {
            if (!stop.stop_requested()) {
                drop_connection(current, problem);
            }
        }
        current.reset();
        lock.lock();
    }
    if (!pipeline_ && !is_clean_) {
        nbdkit_error("ending without the server, so the writes that were not flushed may be gone");
    }
}

/// `lost` is null after an attempt to reconnect.
void Disk::drop_connection(const std::shared_ptr<Pipeline>& lost, const std::exception& cause) {
    const std::lock_guard lock(mutex_);
    if (lost != pipeline_) {
        return;
    }
    if (std::exchange(last_problem_, cause.what()) != cause.what() || lost) {
        nbdkit_error("%s (%s again)", cause.what(), lost ? "connecting" : "trying");
    }
    if (lost) {
        is_clean_ = history_.flushed() == history_.end();
        deadline_.reset();
        pipeline_.reset();
        changed_.notify_all();
    }
}

std::shared_ptr<Pipeline> Disk::pipeline() {
    std::unique_lock lock(mutex_);
    while (!pipeline_) {
        deadline_ = deadline_.value_or(Clock::now() + options_.reconnect);
        if (Clock::now() >= deadline_) {
            throw Error(Errc::timed_out,
                        fmt::format("the server has been lost for more than reconnect={} s: {}",
                                    options_.reconnect.count(), last_problem_));
        }
        if (nbdkit_nanosleep(0, 0) == -1) { // nbdkit or the client is ending
            throw Error(Errc::peer_lost, last_problem_);
        }
        changed_.wait_for(lock, milliseconds(250));
    }
    return pipeline_;
}

// A request that breaks each new connection, such as a read of a bad block, has to fail at last.
template <class Request>
void Disk::with_retry(Request request) {
    constexpr int most_tries = 8;
    for (int tries = 1;; ++tries) {
        const std::shared_ptr<Pipeline> current = pipeline();
        try {
            request(*current);
            return;
        } catch (const std::exception& problem) {
            drop_connection(current, problem);
            if (tries == most_tries) {
                throw;
            }
        }
    }
}

const ExportInfo& Disk::open() {
    pipeline();
    return *info_;
}

void Disk::read(std::uint64_t offset, MutableBytes data) {
    with_retry([&](Pipeline& current) { current.read(offset, data); });
}

void Disk::write(std::uint64_t offset, Bytes data, bool durable) {
    with_retry([&](Pipeline& current) { current.write(offset, data, durable); });
}

void Disk::flush() {
    if (const std::lock_guard lock(mutex_); !pipeline_ && is_clean_) {
        return;
    }
    with_retry([](Pipeline& current) { current.flush(); });
}

} // namespace rflush::nbd
