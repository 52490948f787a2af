// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk.hpp"

#include "nbdkit.hpp"

#include <fmt/format.h>

namespace rflush::nbd {
namespace {

constexpr unsigned int retry_seconds = 1;

} // namespace

Disk::Disk(Options options, std::uint64_t hold) : options_(std::move(options)), hold_(hold) {
    connect();
    reconnector_ = std::jthread([this](const std::stop_token& stop) { keep_connected(stop); });
}

// The hold lasts only as long as a connection, so a lost connection is replaced even if no request
// comes.
void Disk::keep_connected(const std::stop_token& stop) {
    const std::stop_callback close(stop, [this] { closing_.request_stop(); });
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any timer;
    while (!timer.wait_for(lock, stop, std::chrono::seconds(retry_seconds),
                           [&] { return stop.stop_requested(); })) {
        try {
            check_connection();
        } catch (const std::exception& problem) {
            nbdkit_debug("%s", problem.what()); // the next request reports it
        }
    }
}

void Disk::check_connection() {
    std::unique_lock lock(mutex_);
    if (const std::shared_ptr<Pipeline> current = pipeline_) {
        lock.unlock();
        try {
            current->check();
        } catch (const Error& problem) {
            if (!closing_.stop_requested()) {
                drop_connection(current, problem);
            }
        }
        lock.lock();
    }
    if (!pipeline_ && !has_ended()) {
        connect();
    }
}

void Disk::end(const Error& cause, std::string_view why) {
    refusal_ = Error(cause.code(), fmt::format("{}, so this export has ended; disconnect its "
                                               "clients, and then restart nbdkit ({})",
                                               why, cause.what()));
    next_try_ = Clock::time_point::max();
    nbdkit_error("%s", refusal_->what());
}

Connection Disk::resume() {
    try {
        return Connection(options_.server, resuming(options_, hold_), closing_.get_token());
    } catch (const Error& problem) {
        if (problem.code() == Errc::in_use) {
            end(problem, "another client may have written to the region");
        }
        throw;
    }
}

void Disk::connect() {
    Connection connection = resume();
    const ExportInfo info = admit(connection, options_);
    if (info_.value_or(info) != info || !fingerprint_.matches(connection)) {
        throw Error(Errc::foreign_region,
                    fmt::format("cannot go on with {}: its region's size, guarantees or contents "
                                "have changed; serve the old region, or restart nbdkit",
                                to_string(options_.server)));
    }
    pipeline_ = std::make_shared<Pipeline>(
        std::move(connection),
        Pipeline::Policy{.placement = info.placement.value_or(Placement::persistent),
                         .flush_region = options_.flush_region,
                         .holds_region = hold_ != 0,
                         .timeout = options_.connection.timeout},
        fingerprint_);
    if (!info_) {
        info_ = info;
    }
}

std::shared_ptr<Pipeline> Disk::pipeline() {
    const std::lock_guard lock(mutex_);
    while (!pipeline_) {
        if (Clock::now() < next_try_) {
            throw Error(*refusal_);
        }
        retry_deadline_ = retry_deadline_.value_or(Clock::now() + options_.connection.timeout);
        try {
            connect();
        } catch (const Error& problem) {
            if (has_ended()) {
                continue;
            }
            refusal_ = problem;
            if (Clock::now() >= retry_deadline_) {
                next_try_ = Clock::now() + std::chrono::seconds(retry_seconds);
                throw;
            }
            nbdkit_error("%s (trying again)", problem.what());
            if (nbdkit_nanosleep(retry_seconds, 0) == -1) { // nbdkit or the client is ending
                throw;
            }
        }
    }
    return pipeline_;
}

void Disk::drop_connection(const std::shared_ptr<Pipeline>& lost, const Error& cause) {
    const std::lock_guard lock(mutex_);
    if (lost != pipeline_) {
        return;
    }
    if (std::optional<Fingerprint> fingerprint = lost->fingerprint_if_flushed()) {
        nbdkit_error("%s; no write is lost, so connecting again", cause.what());
        fingerprint_ = std::move(*fingerprint);
        retry_deadline_.reset();
        next_try_ = {};
    } else {
        end(cause, "writes that were not flushed may be gone");
    }
    pipeline_.reset();
}

template <class Request>
void Disk::with_retry(Request request) {
    for (bool repeated = false;; repeated = true) {
        const std::shared_ptr<Pipeline> current = pipeline();
        try {
            request(*current);
            return;
        } catch (const Error& problem) {
            drop_connection(current, problem);
            if (repeated) {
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
    // Between two connections there is nothing to flush, and so no reason to connect.
    if (const std::lock_guard lock(mutex_); !pipeline_ && !has_ended()) {
        return;
    }
    with_retry([](Pipeline& current) { current.flush(); });
}

} // namespace rflush::nbd
