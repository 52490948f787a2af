// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "disk.hpp"

#include "nbdkit.hpp"

#include <fmt/format.h>

namespace rflush::nbd {
namespace {

constexpr unsigned int retry_seconds = 1;

} // namespace

void Disk::connect() {
    Connection connection(options_.server, options_.connection);
    const Terms terms = admit(connection, options_);
    if (terms_.value_or(terms) != terms || !witness_.is_in(connection)) {
        throw Error(Errc::foreign_region,
                    fmt::format("cannot go on with {}: its region's size, guarantees or contents "
                                "have changed; serve the old region, or restart nbdkit",
                                to_string(options_.server)));
    }
    pipeline_ = std::make_shared<Pipeline>(
        std::move(connection),
        Pipeline::Policy{.placement = terms.placement.value_or(Placement::persistent),
                         .flush_region = options_.flush_region,
                         .timeout = options_.connection.timeout},
        witness_);
    if (!terms_) {
        terms_ = terms;
    }
}

std::shared_ptr<Pipeline> Disk::pipeline() {
    const std::lock_guard lock(mutex_);
    while (!pipeline_) {
        if (Clock::now() < next_try_) {
            throw Error(*refusal_);
        }
        try {
            connect();
        } catch (const Error& problem) {
            refusal_ = problem;
            if (Clock::now() >= patience_ends_) {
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

void Disk::retire(const std::shared_ptr<Pipeline>& lost, const Error& cause) {
    const std::lock_guard lock(mutex_);
    if (lost != pipeline_) {
        return;
    }
    if (std::optional<Witness> witness = lost->legacy()) {
        nbdkit_error("%s; no write is lost, so connecting again", cause.what());
        witness_ = std::move(*witness);
        patience_ends_ = Clock::now() + options_.connection.timeout;
    } else {
        refusal_ = Error(cause.code(),
                         fmt::format("writes that were not flushed may be gone, so this export has "
                                     "ended; disconnect its clients, and then restart nbdkit ({})",
                                     cause.what()));
        next_try_ = Clock::time_point::max();
    }
    pipeline_.reset();
}

template <class Request>
void Disk::carry_out(Request request) {
    for (bool repeated = false;; repeated = true) {
        const std::shared_ptr<Pipeline> current = pipeline();
        try {
            request(*current);
            return;
        } catch (const Error& problem) {
            retire(current, problem);
            if (repeated) {
                throw;
            }
        }
    }
}

const Terms& Disk::open() {
    pipeline();
    return *terms_;
}

void Disk::read(std::uint64_t offset, MutableBytes data) {
    carry_out([&](Pipeline& current) { current.read(offset, data); });
}

void Disk::write(std::uint64_t offset, Bytes data, bool durable) {
    carry_out([&](Pipeline& current) { current.write(offset, data, durable); });
}

void Disk::flush() {
    // Between two connections there is nothing to flush, and so no reason to connect.
    if (const std::lock_guard lock(mutex_); !pipeline_ && next_try_ != Clock::time_point::max()) {
        return;
    }
    carry_out([](Pipeline& current) { current.flush(); });
}

} // namespace rflush::nbd
