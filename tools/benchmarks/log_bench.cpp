// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The writers of bench_log.py. Each prints lines of JSON.
#include <rflush/available_log.hpp>
#include <rflush/common/fail.hpp>
#include <rflush/etcd.hpp>

#include <algorithm>
#include <future>
#include <thread>

namespace {

using namespace rflush;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::array<std::byte, 128> record{};

double seconds(Clock::duration time) {
    return std::chrono::duration<double>(time).count();
}

/// Appends a second, of threads that each wait for one record at a time.
template <typename Writer>
double rate(Writer& log, int threads) {
    constexpr int total = 3200;
    const auto work = [&] {
        for (int count = 0; count < total / threads; ++count) {
            log.append(Bytes(record));
        }
    };
    work(); // warms up
    const auto start = Clock::now();
    std::vector<std::future<void>> workers(static_cast<std::size_t>(threads));
    std::ranges::generate(workers, [&] { return std::async(std::launch::async, work); });
    std::ranges::for_each(workers, &std::future<void>::get);
    return total / seconds(Clock::now() - start);
}

/// Brings a new log to 20 MB of data.
void fill(const std::vector<Endpoint>& replicas) {
    Log log(replicas);
    const std::vector<Bytes> batch(1000, record);
    while (log.last() * record.size() < 20'000'000) {
        log.append(batch);
    }
}

/// Appends a record each millisecond, without end. Reports the longest of every ten.
[[noreturn]] void pulse(AvailableLog& log) {
    for (int appends = 1;; appends = 10) {
        Clock::duration longest{};
        for (int count = 0; count < appends; ++count) {
            std::this_thread::sleep_for(1ms);
            const auto start = Clock::now();
            log.append(Bytes(record));
            longest = std::max(longest, Clock::now() - start);
        }
        fmt::print(stderr, "{{\"at\":{},\"longest\":{},\"in_sync\":{}}}\n",
                   seconds(Clock::now().time_since_epoch()), seconds(longest),
                   log.in_sync().size());
    }
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() < 3 || (words[0] != "fill" && words[0] != "rates" && words[0] != "pulse")) {
        detail::fail(detail::invalid_argument(),
                     "usage: rflush-log-bench fill|rates|pulse ETCD REPLICA...");
    }
    ClusterOptions options;
    for (const std::string& word : std::span(words).subspan(2)) {
        options.replicas.push_back(parse_endpoint(word));
    }
    if (words[0] == "fill") {
        fill(options.replicas);
        Log plain(options.replicas);
        fmt::print("{{\"plain\":{}}}\n", rate(plain, 1));
        return 0;
    }
    AvailableLog log(etcd_coordinator("log", {.endpoints = {words[1]}}), options);
    while (words[0] == "rates" && log.in_sync().size() < options.replicas.size()) {
        std::this_thread::sleep_for(10ms);
    }
    if (words[0] == "pulse") {
        pulse(log);
    }
    const double one = rate(log, 1);
    fmt::print("{{\"one\":{},\"sixteen\":{}}}\n", one, rate(log, 16));
} catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 1;
}
