// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The command append, with etcd.
#include "client.hpp"

#include "lines.hpp"

#include <rflush/available_log.hpp>

#include <deque>
#include <mutex>

namespace rflush::client {
namespace {

/// The log, which an interrupt closes from its own thread, even while the output is blocked.
class InterruptibleLog {
public:
    explicit InterruptibleLog(const Arguments& given) {
        program::on_interrupt([shared = shared_] {
            shared->stop.request_stop();
            shared->close();
            return "interrupted: records that were not acknowledged may be in the log or not";
        });
        ClusterOptions options = given.cluster;
        options.stop = shared_->stop.get_token();
        const std::scoped_lock lock(shared_->mutex);
        shared_->log.emplace(given.coordinator, options);
    }
    InterruptibleLog(const InterruptibleLog&) = delete;
    InterruptibleLog& operator=(const InterruptibleLog&) = delete;
    ~InterruptibleLog() { shared_->close(); }

    /// `call` must not wait.
    template <class Call>
    auto use(Call call) {
        // Ctrl-C also ends a pipe's writer, whose last line may be incomplete.
        program::yield_to_interrupt();
        const std::scoped_lock lock(shared_->mutex);
        if (!shared_->log) {
            throw_errno(ECANCELED, "append");
        }
        return std::invoke(call, *shared_->log);
    }

private:
    struct Shared {
        std::stop_source stop;
        std::mutex mutex;
        std::optional<AvailableLog> log;

        void close() {
            const std::scoped_lock lock(mutex);
            log.reset();
        }
    };

    std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

/// Posts batches without waiting for earlier ones, and reports each once it is acknowledged.
class Appender {
public:
    explicit Appender(const Arguments& given) : log_(given), news_(log_.use(&AvailableLog::fd)) {
        report_writer(log_.use(&AvailableLog::epoch), log_.use(&AvailableLog::last) + 1);
    }

    void post(std::span<const Bytes> batch) {
        while (!try_post(batch)) {
            await_fewer_than(posted_.size());
        }
    }

    void await_input(int input) {
        std::array<pollfd, 2> both{{{input, POLLIN, 0}, {news_, POLLIN, 0}}};
        while (both[0].revents == 0) {
            detail::wait_for(both, forever());
            report_progress();
        }
    }

    void finish() { await_fewer_than(1); }

private:
    static detail::Deadline forever() { return detail::Deadline(std::chrono::milliseconds::max()); }

    bool try_post(std::span<const Bytes> batch) try {
        posted_.push_back(log_.use([&](AvailableLog& log) { return log.post_append(batch); }));
        return true;
    } catch (const Error& problem) {
        if (problem.code() != std::errc::resource_unavailable_try_again) {
            throw;
        }
        return false;
    }

    void await_fewer_than(std::size_t batches) {
        while (posted_.size() >= batches) {
            if (!report_progress()) {
                detail::wait_readable(news_, forever());
            }
        }
    }

    /// False if there was none.
    bool report_progress() {
        const Sequence last = log_.use(&AvailableLog::progress);
        const std::size_t before = posted_.size();
        for (; !posted_.empty() && posted_.front().sequence <= last; posted_.pop_front()) {
            report_acknowledged(posted_.front().sequence);
        }
        return posted_.size() != before;
    }

    InterruptibleLog log_;
    int news_;
    std::deque<AppendTicket> posted_;
};

void append_input(const Arguments& given) {
    Lines input(given.file, given.base64);
    // Input that cannot be read is no reason to campaign.
    std::vector<Bytes> lines = input.at_hand();
    Appender appender(given);
    try {
        for (;; lines = input.next()) {
            for (std::span<const Bytes> left(lines); !left.empty();) {
                const auto batch = first_batch(left, given);
                appender.post(batch);
                left = left.subspan(batch.size());
            }
            if (input.ended()) {
                break;
            }
            appender.await_input(input.fd());
        }
    } catch (const Error&) {
        appender.finish(); // the batches before a refused one still count
        throw;
    }
    appender.finish();
}

} // namespace

Exit cluster::append(const Arguments& given) try {
    append_input(given);
    return Exit::ok;
} catch (const Error&) {
    program::yield_to_interrupt();
    throw;
}

} // namespace rflush::client
