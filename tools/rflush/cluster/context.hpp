// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/driver.hpp"
#include "../log/source.hpp"
#include "task.hpp"

#include <mutex>

namespace rflush::detail {

/// How replicas are reached. Tests put their own functions in place of these.
struct Network {
    std::function<std::unique_ptr<Source>(const Endpoint&, const ConnectOptions&,
                                          const std::stop_token&)>
        open_source = detail::open_source;
    OpenChannel open_channel = detail::open_channel;
};

/// The options of a writer, a follower or an operator, its network, and the notices that it has
/// given. Any thread may use it.
class Context {
public:
    /// Throws if an option makes no sense.
    explicit Context(ClusterOptions options, Network network = {});

    [[nodiscard]] const ClusterOptions& options() const noexcept { return options_; }
    [[nodiscard]] const Network& network() const noexcept { return network_; }

    /// Connects to read. It gives up on a silent server after attempt_timeout(), so that others get
    /// a turn.
    [[nodiscard]] std::unique_ptr<Source> connect(const Endpoint& replica, unsigned int failures,
                                                  const std::stop_token& stop) const;

    /// Tells the user, unless the last notice on that topic had the same text.
    void notice(const std::string& topic, const std::string& text) const;
    /// Tells the user only if there has been a notice on that topic, and closes the topic.
    void all_clear(const std::string& topic, const std::string& text) const;

private:
    ClusterOptions options_;
    Network network_;
    mutable std::recursive_mutex telling_;
    mutable std::map<std::string, std::string> told_;
};

/// Throws if there is none.
std::shared_ptr<Coordinator> checked(std::shared_ptr<Coordinator> coordinator);
/// Throws Errc::no_log unless the log exists.
LogFacts load_existing(Coordinator& coordinator, const std::stop_token& stop);
/// Applies `change` to the latest facts of the log `log_id`, and stores them.
void change_facts(Coordinator& coordinator, std::uint64_t log_id, const std::stop_token& stop,
                  const std::function<void(LogFacts&)>& change);

} // namespace rflush::detail
