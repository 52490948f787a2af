// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A replicated key-value store. Run several: example_kv_store ETCD NAME REPLICA...
// The writer takes lines: "KEY=VALUE" sets, "KEY=" removes, and "KEY" gets. Each becomes a record,
// so that not even a writer that has been replaced can give an old answer. The writer and its
// standbys all print "NUMBER KEY=VALUE" as they apply it.
#include <rflush/available_log.hpp>
#include <rflush/etcd.hpp>
#include <rflush/follower.hpp>

#include <poll.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <map>
#include <sstream>
#include <thread>

constexpr rflush::Sequence records_per_snapshot = 100;

struct Store {
    std::map<std::string, std::string> values;
    rflush::Sequence next = 1;

    std::string execute(const std::string& line) {
        const std::string key = line.substr(0, line.find('='));
        if (line.size() == key.size() + 1) {
            values.erase(key);
        } else if (line.size() > key.size()) {
            values[key] = line.substr(key.size() + 1);
        }
        return key + '=' + (values.contains(key) ? values[key] : "");
    }

    // It starts with a line feed, which no command has.
    [[nodiscard]] std::string snapshot() const {
        std::ostringstream text("\n", std::ios::ate);
        for (const auto& [key, value] : values) {
            text << key << '=' << value << '\n';
        }
        return text.str();
    }

    // The log is trimmed only up to a snapshot, so whoever has missed records finds one first.
    void catch_up(auto& log) {
        log.read(std::max(next, log.first()), [&](const rflush::Record& record) {
            const std::string text(rflush::as_text(record.data));
            if (text.starts_with('\n')) {
                values.clear();
                std::istringstream lines(text.substr(1));
                for (std::string line; std::getline(lines, line);) {
                    execute(line);
                }
            } else {
                std::cout << record.sequence << ' ' << execute(text) << '\n' << std::flush;
            }
            next = record.sequence + 1;
            return true;
        });
    }
};

// Follows the log, to keep the store warm, until the campaign is won.
static rflush::AvailableLog stand_by(Store& store, const std::shared_ptr<rflush::Coordinator>& etcd,
                                     const rflush::ClusterOptions& options) {
    const std::jthread following([&](const std::stop_token& stop) {
        rflush::LogFollower follower(etcd, {.stop = stop});
        while (!stop.stop_requested()) {
            try {
                follower.wait(store.next);
                store.catch_up(follower);
            } catch (const rflush::Error&) { // such as a trim that came first
                std::this_thread::sleep_for(std::chrono::milliseconds(100));
            }
        }
    });
    return rflush::AvailableLog(etcd, options);
}

// Returns at the end of the input. `input` has what was read, but not yet posted.
static void serve(Store& store, rflush::AvailableLog& log, std::string& input) {
    rflush::AppendTicket posted{log.epoch(), log.last()};
    std::array<pollfd, 2> ready{{{STDIN_FILENO, POLLIN, 0}, {log.fd(), POLLIN, 0}}};
    for (std::array<char, 4096> piece{};;) {
        log.progress();
        store.catch_up(log);
        for (std::size_t end = 0; (end = input.find('\n')) != std::string::npos;) {
            if (posted.sequence >= log.first() + records_per_snapshot) {
                log.wait(posted); // a snapshot must hold all that comes before it
                store.catch_up(log);
                log.trim(log.append(rflush::as_bytes(store.snapshot())));
            }
            posted = log.post_append(rflush::as_bytes(input).first(end));
            input.erase(0, end + 1);
        }
        if (poll(ready.data(), ready.size(), -1) > 0 && ready[0].revents != 0) {
            const ssize_t count = read(STDIN_FILENO, piece.data(), piece.size());
            if (count <= 0) {
                log.wait(posted);
                store.catch_up(log);
                return;
            }
            input.append(piece.data(), count);
        }
    }
}

int main(int argc, char** argv) try {
    if (argc < 3) {
        std::cerr << "usage: example_kv_store ETCD NAME REPLICA...\n";
        return 2;
    }
    const auto etcd = rflush::etcd_coordinator(argv[2], {.endpoints = {argv[1]}});
    rflush::ClusterOptions options{.on_notice = [](auto& text) { std::cerr << text + '\n'; }};
    for (const char* address : std::span(argv + 3, argv + argc)) {
        options.replicas.push_back(rflush::parse_endpoint(address));
    }
    Store store;
    for (std::string input;;) {
        try {
            rflush::AvailableLog log = stand_by(store, etcd, options);
            std::cout << "writer\n" << std::flush;
            serve(store, log, input);
            return 0;
        } catch (const rflush::Error& problem) {
            if (problem.code() != rflush::Errc::stale_writer) {
                throw;
            }
            std::cout << "replaced: what has no answer may have been done or not\n" << std::flush;
        }
    }
} catch (const rflush::Error& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
