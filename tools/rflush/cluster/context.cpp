// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "context.hpp"

#include "../log/survey.hpp"

namespace rflush::detail {

std::unique_ptr<Stream> dial_to_read(const Endpoint& replica, const ConnectOptions& options,
                                     const std::stop_token& stop) {
    return std::make_unique<RemoteStore>(replica, for_reading(options), stop);
}

std::unique_ptr<Stream> dial_to_write(const Endpoint& replica, const ConnectOptions& options,
                                      const std::stop_token& stop) {
    auto store = std::make_unique<RemoteStore>(replica, options, stop);
    store->require_persistence();
    return store;
}

Context::Context(ClusterOptions options, Dial dial)
    : options_(std::move(options)), dial_(std::move(dial)) {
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

std::size_t Context::fewest(std::size_t listed) const noexcept {
    return options_.min_replicas != 0 ? options_.min_replicas : listed / 2 + 1;
}

std::unique_ptr<Stream> Context::connect(const Endpoint& replica, unsigned int failures,
                                         const std::stop_token& stop) const {
    const milliseconds patience = std::max(4 * options_.replica_timeout, milliseconds(2000));
    ConnectOptions connection = options_.connection;
    connection.timeout = std::min(connection.timeout, patience * (1 << failures % 4));
    return dial_(replica, connection, stop);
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

bool is_passing(const Error& problem) noexcept {
    constexpr std::array causes{Errc::bad_address,    Errc::refused,     Errc::timed_out,
                                Errc::peer_lost,      Errc::no_device,   Errc::remote_failure,
                                Errc::no_coordinator, Errc::stale_writer};
    return std::ranges::any_of(causes, [&](Errc cause) { return problem.code() == cause; });
}

bool contains(const std::vector<Endpoint>& list, const Endpoint& replica) {
    return std::ranges::find(list, replica) != list.end();
}

std::vector<Endpoint> united(std::vector<Endpoint> one, const std::vector<Endpoint>& other) {
    for (const Endpoint& replica : other) {
        if (!contains(one, replica)) {
            one.push_back(replica);
        }
    }
    return one;
}

std::string names_of(const std::vector<Endpoint>& replicas) {
    std::string names;
    for (const Endpoint& replica : replicas) {
        names += (names.empty() ? "" : ", ") + to_string(replica);
    }
    return names;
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

LogFacts load_as_writer(Coordinator& coordinator, std::uint64_t epoch,
                        const std::stop_token& stop) {
    LogFacts facts = coordinator.load(stop);
    if (facts.epoch != epoch) {
        fail(Errc::stale_writer, "cannot write the log '{}' with epoch {}: {}; campaign again",
             coordinator.log_name(), epoch,
             facts.epoch > epoch
                 ? fmt::format("a writer with epoch {} has taken it over", facts.epoch)
                 : "the coordinator has forgotten that epoch");
    }
    return facts;
}

} // namespace rflush::detail
