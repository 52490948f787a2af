// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "context.hpp"

namespace rflush::detail {

Context::Context(ClusterOptions options, Network network)
    : options_(std::move(options)), network_(std::move(network)) {
    constexpr std::chrono::days longest(365);
    if (!options_.replicas.empty()) {
        check_list(options_.replicas);
    }
    if (options_.replica_timeout.count() <= 0 || options_.replica_timeout > longest ||
        options_.lease.count() <= 0 || options_.lease > longest) {
        fail(invalid_argument(),
             "cannot use the log: the replica time-out and the lease must be above zero, and at "
             "most a year");
    }
}

std::unique_ptr<Source> Context::connect(const Endpoint& replica, unsigned int failures,
                                         const std::stop_token& stop) const {
    ConnectOptions connection = options_.connection;
    connection.timeout = attempt_timeout(connection.timeout, options_.replica_timeout, failures);
    return network_.open_source(replica, connection, stop);
}

void Context::notice(const std::string& topic, const std::string& text) const {
    const std::scoped_lock lock(telling_);
    if (options_.on_notice && std::exchange(told_[topic], text) != text) {
        options_.on_notice(text);
    }
}

void Context::all_clear(const std::string& topic, const std::string& text) const {
    const std::scoped_lock lock(telling_);
    if (told_.erase(topic) != 0) {
        options_.on_notice(text);
    }
}

std::shared_ptr<Coordinator> checked(std::shared_ptr<Coordinator> coordinator) {
    if (!coordinator) {
        fail(invalid_argument(), "cannot use the log without a coordinator");
    }
    return coordinator;
}

LogFacts load_existing(Coordinator& coordinator, const std::stop_token& stop) {
    LogFacts facts = coordinator.load(stop);
    if (!facts.log_exists()) {
        fail(Errc::no_log,
             "cannot find the log '{}': no writer has made it yet; check the name, or append to it",
             coordinator.log_name());
    }
    return facts;
}

void change_facts(Coordinator& coordinator, std::uint64_t log_id, const std::stop_token& stop,
                  const std::function<void(LogFacts&)>& change) {
    LogFacts facts;
    do {
        facts = load_existing(coordinator, stop);
        if (facts.log_id != log_id) {
            fail(Errc::foreign_region, "cannot change the log '{}': another log now has that name",
                 coordinator.log_name());
        }
        change(facts);
    } while (!coordinator.store(facts, stop));
}

} // namespace rflush::detail
