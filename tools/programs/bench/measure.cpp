// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench.hpp"

#include <rflush/client/dial.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/common/system.hpp>

#include <fstream>
#include <random>
#include <thread>
#include <unistd.h>

namespace rflush::bench {
namespace {

using detail::bytes_of;
using detail::fail;

std::chrono::nanoseconds now() {
    return std::chrono::steady_clock::now().time_since_epoch();
}

/// For how long this machine's CPUs have been idle, all together.
std::chrono::nanoseconds idle_time() {
    std::string name;
    std::int64_t user = 0;
    std::int64_t nice = 0;
    std::int64_t system = 0;
    std::int64_t idle = 0;
    std::int64_t iowait = 0;
    if (!(std::ifstream("/proc/stat") >> name >> user >> nice >> system >> idle >> iowait)) {
        fail(std::make_error_code(std::errc::not_supported), "--busy cannot read /proc/stat");
    }
    return std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK) *
           (idle + iowait);
}

class Run {
public:
    Run(const Job& job, Connection& control)
        : job_(job), reading_(job.operation == "read"), slots_(job.size * job.depth),
          expected_(job.size * job.depth) {
        std::minstd_rand random(std::random_device{}());
        std::ranges::generate(expected_, [&] { return static_cast<std::byte>(random() >> 8); });
        if (reading_) {
            control.write(job.offset, expected_);
        } else {
            std::ranges::copy(expected_, slots_.bytes().begin());
        }
        mover_ = make_mover(job, control, slots_.bytes());
    }

    Result time(std::uint64_t count) {
        Result result{.latencies = std::vector<std::chrono::nanoseconds>(count)};
        std::chrono::nanoseconds clock = result.start = now();
        for (std::uint64_t i = 0; i < count + job_.depth; ++i) {
            if (i >= job_.depth) {
                finish(next_ + i - job_.depth);
                clock = now();
                result.latencies[i - job_.depth] += clock;
            }
            if (i < count) {
                result.latencies[i] = -(i < job_.depth ? now() : clock);
                begin(next_ + i);
            }
        }
        result.end = clock;
        next_ += count;
        std::ranges::sort(result.latencies);
        return result;
    }

    void verify() {
        std::vector<std::byte> found(job_.size);
        for (std::uint64_t i = next_ - job_.depth; i < next_; ++i) {
            if (reading_) {
                compare(i, slot(slots_.bytes(), i), slot(expected_, i));
            } else {
                mover_->fetch(i, found);
                compare(i, found, slot(slots_.bytes(), i));
            }
        }
    }

private:
    [[nodiscard]] MutableBytes slot(MutableBytes all, std::uint64_t i) const {
        return all.subspan(i % job_.depth * job_.size, job_.size);
    }

    void compare(std::uint64_t i, Bytes found, Bytes expected) const {
        if (std::memcmp(found.data(), expected.data(), found.size()) != 0) {
            fail(Errc::damaged, "the data of {} number {} did not arrive intact", job_.operation,
                 i);
        }
    }

    void begin(std::uint64_t i) {
        const Stamp stamp{static_cast<std::uint32_t>(job_.offset_of(i)),
                          static_cast<std::uint32_t>(i)};
        const MutableBytes bytes = slot(slots_.bytes(), i);
        std::ranges::copy(bytes_of(stamp), bytes.begin());
        mover_->post(i, bytes);
    }

    void finish(std::uint64_t i) {
        mover_->wait(i);
        if (reading_) {
            compare(i, slot(slots_.bytes(), i).first(sizeof(Stamp)), slot(expected_, i));
        }
    }

    const Job& job_;
    bool reading_;
    detail::Pages slots_;
    std::vector<std::byte> expected_;
    std::unique_ptr<Mover> mover_;
    std::uint64_t next_ = 0;
};

/// Returns what the device that reaches the server can do.
detail::DeviceLimits require_target(const Job& job) {
    const detail::Dialed dialed = detail::dial(job.server, job.connection);
    if ((dialed.welcome.abilities & detail::benchmark_target) == 0) {
        fail(Errc::foreign_region,
             "cannot measure against {}: it is not a benchmark's target, and its data would be "
             "destroyed; start one with this version's 'rflush-bench --listen'",
             to_string(job.server));
    }
    return detail::query_limits(dialed.id->verbs);
}

} // namespace

Result measure(Job job) {
    // The library shortens the ACK time-out where retries back off. Drivers are compared at one.
    job.connection.retransmit_after *= 1 << require_target(job).backoff;
    ConnectOptions options = job.connection;
    options.max_message =
        static_cast<std::uint32_t>(sizeof(Setup) + job.regions * sizeof(detail::Le32));
    Connection control(job.server, options);
    const std::uint64_t room = std::min<std::uint64_t>(control.size(), UINT32_MAX);
    if (job.size > room / job.depth || !detail::fits({job.offset, job.size * job.depth}, room)) {
        fail(Errc::out_of_range,
             "cannot keep {} operations of {} bytes in flight: the server offers {}; raise its "
             "--memory-size",
             job.depth, job.size, room);
    }
    Run run(job, control);
    run.time(std::max({job.count / 10, job.depth, job.qps, job.regions})); // warms everything up
    const auto idle_before = job.busy ? idle_time() : std::chrono::nanoseconds{};
    Result result = run.time(job.count);
    if (job.busy) {
        result.busy = (result.end - result.start) * std::thread::hardware_concurrency() -
                      (idle_time() - idle_before);
    }
    run.verify();
    return result;
}

} // namespace rflush::bench
