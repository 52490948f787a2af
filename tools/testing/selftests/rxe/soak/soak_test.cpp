// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A thousand QPs of mixed traffic over a lossy link, for RXE_SOAK_SECONDS.
#include "fixtures/endpoint.hpp"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <future>
#include <iostream>
#include <optional>
#include <random>

namespace selftest {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t connection_count = 500;
constexpr size_t thread_count = 2;
constexpr size_t largest = 8 * KiB;
constexpr unsigned rounds_per_reconnection = 50;
constexpr auto patience = std::chrono::minutes(5);

/// One connection's share of a region.
struct Slot {
    static constexpr size_t size = 2 * largest + 16;

    Slot(const Slice& region, size_t index)
        : record(region.at(index * size, largest)), copy(record.at(largest, largest)),
          counter(copy.at(largest, 8)), head(counter.at(8, 8)) {}

    Slice record;
    Slice copy; ///< where a READ or a SEND puts the record
    Slice counter;
    Slice head;
};

class LossyLink {
public:
    explicit LossyLink(const Host& host)
        : netdev_(read_line(host.sysfs("ports/1/gid_attrs/ndevs/0"))) {
        run_program({"tc", "qdisc", "add", "dev", netdev_, "root", "netem", "limit", "100000",
                     "loss", "1%", "duplicate", "1%", "delay", "1ms", "reorder", "1%"});
    }
    LossyLink(const LossyLink&) = delete;
    LossyLink& operator=(const LossyLink&) = delete;
    ~LossyLink() { EXPECT_NO_THROW(run_program({"tc", "qdisc", "del", "dev", netdev_, "root"})); }

private:
    std::string netdev_;
};

/// Repeats a round of every operation on one connection, and checks each byte of each round.
class Writer {
public:
    Writer(const Host& near, const Host& far, const Slot& local, const Slot& remote, size_t seed)
        : near_(&near), far_(&far), local_(local), remote_(remote), random_(seed) {}

    [[nodiscard]] uint64_t rounds() const { return rounds_; }

    /// Never blocks. False once it has stopped.
    bool step(bool stopping) {
        if (unfinished_ == 0) {
            if (stopping) {
                return false;
            }
            begin_round();
        }
        ibv_wc done{};
        while (ibv_poll_cq(connection_->requester.qp()->send_cq, 1, &done) == 1) {
            require(done.status == IBV_WC_SUCCESS, ibv_wc_status_str(done.status));
            if (--unfinished_ == 0) {
                check_round();
            }
        }
        require(Clock::now() - began_ < patience, "no progress");
        return true;
    }

private:
    void require(bool holds, const std::string& problem) const {
        if (!holds) {
            throw std::runtime_error("QP " + std::to_string(connection_->requester.number()) +
                                     ", round " + std::to_string(rounds_) + ": " + problem);
        }
    }

    void begin_round() {
        if (!connection_ || random_() % rounds_per_reconnection == 0) {
            // Under emulation, a packet can queue behind the other QPs for seconds.
            connection_.emplace(*near_, *far_,
                                QpOptions{.depth = 8,
                                          .psn = static_cast<uint32_t>(0xffffff - random_() % 256),
                                          .timeout = 20});
        }
        length_ = 1 + random_() % (random_() % 2 == 0 ? 128 : largest);
        const auto source = local_.record.first(length_);
        const auto target = remote_.record.first(length_);
        source.fill(random_());
        const std::vector batch{
            Work::write(source, target),
            Work::flush(target, IBV_FLUSH_PERSISTENT),
            Work::atomic_write(remote_.head, rounds_ + 1),
            Work::flush(remote_.head, IBV_FLUSH_PERSISTENT),
            random_() % 2 == 0
                ? Work::fetch_add(local_.counter, remote_.counter, 1)
                : Work::compare_swap(local_.counter, remote_.counter, rounds_, rounds_ + 1),
            Work::send(source),
            Work::read(local_.copy.first(length_), target),
        };
        connection_->responder.receive(remote_.copy);
        connection_->requester.post(batch);
        unfinished_ = batch.size();
        began_ = Clock::now();
    }

    void check_round() {
        const auto arrival = connection_->responder.received();
        require(arrival.status == IBV_WC_SUCCESS && arrival.byte_len == length_, "a bad receive");
        for (const auto& place : {remote_.record, remote_.copy, local_.copy}) {
            const auto same = same_bytes(local_.record.first(length_), place.first(length_));
            require(static_cast<bool>(same), same.message());
        }
        require(local_.counter.word() == rounds_, "an atomic returned the wrong value");
        rounds_++;
        require(remote_.counter.word() == rounds_, "an atomic did not run exactly once");
        require(remote_.head.word() == rounds_, "the ATOMIC WRITE is missing");
    }

    const Host* near_;
    const Host* far_;
    Slot local_;
    Slot remote_;
    std::mt19937_64 random_;
    std::optional<Connection> connection_;
    uint64_t rounds_ = 0;
    size_t length_ = 0;
    size_t unfinished_ = 0;
    Clock::time_point began_;
};

void drive(std::deque<Writer>& writers, size_t first, Clock::time_point end) {
    for (bool busy = true, stopping = false; busy; stopping = Clock::now() >= end) {
        busy = false;
        for (size_t i = first; i < writers.size(); i += thread_count) {
            busy |= writers[i].step(stopping);
        }
    }
}

std::chrono::seconds duration() {
    const char* seconds = std::getenv("RXE_SOAK_SECONDS"); // NOLINT(concurrency-mt-unsafe)
    if (seconds == nullptr) {
        need_slow();
    }
    return std::chrono::seconds(seconds != nullptr ? std::stoul(seconds) : 60);
}

TEST(Soak, ThousandQpsKeepTheirDataOverALossyLink) {
    const auto length = duration();
    need_scratch();
    if (device_name() == peer_device_name()) {
        skip("needs two devices");
    }
    const Host near(device_name());
    const Host far(peer_device_name());
    const Memory local(near, connection_count * Slot::size);
    const auto remote = Memory::on_dax(far, connection_count * Slot::size);
    const LossyLink outward(near);
    const LossyLink homeward(far);
    std::deque<Writer> writers;
    for (size_t i = 0; i < connection_count; i++) {
        writers.emplace_back(near, far, Slot(local, i), Slot(remote, i), i);
    }

    const auto retransmits = near.counter("retransmits");
    const auto end = Clock::now() + length;
    std::vector<std::future<void>> threads;
    threads.reserve(thread_count);
    for (size_t i = 0; i < thread_count; i++) {
        threads.push_back(std::async(std::launch::async, drive, std::ref(writers), i, end));
    }
    for (auto& thread : threads) {
        thread.get();
    }

    uint64_t rounds = 0;
    for (const auto& writer : writers) {
        EXPECT_GT(writer.rounds(), 0U);
        rounds += writer.rounds();
    }
    EXPECT_GT(near.counter("retransmits"), retransmits);
    std::cout << rounds << " rounds verified, " << near.counter("retransmits") - retransmits
              << " retransmissions\n";
}

} // namespace
} // namespace selftest
