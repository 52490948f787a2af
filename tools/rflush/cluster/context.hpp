// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../log/store.hpp"
#include "task.hpp"

#include <rflush/coordinator.hpp>

#include <map>
#include <mutex>

namespace rflush::detail {

/// Makes a connection that ends when a stop is requested. Tests put their own in its place.
using Dial = std::function<std::unique_ptr<Stream>(const Endpoint&, const ConnectOptions&,
                                                   const std::stop_token&)>;

std::unique_ptr<Stream> dial_to_read(const Endpoint& replica, const ConnectOptions& options,
                                     const std::stop_token& stop);
std::unique_ptr<Stream> dial_to_write(const Endpoint& replica, const ConnectOptions& options,
                                      const std::stop_token& stop);

/// The options of a writer, a follower or an operator, and its ways out. Any thread may use it.
class Context {
public:
    /// Throws if an option makes no sense.
    Context(ClusterOptions options, Dial dial);

    [[nodiscard]] const ClusterOptions& options() const noexcept { return options_; }
    /// min_replicas, for a list of that length.
    [[nodiscard]] std::size_t fewest(std::size_t listed) const noexcept;

    /// Gives up on a silent server after a few seconds, so that others get their turn. With more
    /// `failures` behind it, it sometimes waits longer, in case the server is merely slow.
    [[nodiscard]] std::unique_ptr<Stream> connect(const Endpoint& replica, unsigned int failures,
                                                  const std::stop_token& stop) const;

    /// Tells the user, unless that was the last word on the same topic.
    void notice(const std::string& topic, const std::string& text) const;
    /// The same, but only if there has been a word on that topic.
    void all_clear(const std::string& topic, const std::string& text) const;

private:
    ClusterOptions options_;
    Dial dial_;
    mutable std::recursive_mutex telling_;
    mutable std::map<std::string, std::string> told_;
};

/// Whether trying again may help without anybody's doing.
bool is_passing(const Error& problem) noexcept;

bool contains(const std::vector<Endpoint>& list, const Endpoint& replica);
/// The first list, and then what only the second has.
std::vector<Endpoint> united(std::vector<Endpoint> one, const std::vector<Endpoint>& other);
std::string names_of(const std::vector<Endpoint>& replicas);

/// Throws if there is none.
std::shared_ptr<Coordinator> checked(std::shared_ptr<Coordinator> coordinator);
/// Throws Errc::no_log unless the log exists.
LogFacts load_existing(Coordinator& coordinator, const std::stop_token& stop);
/// Throws Errc::stale_writer unless `epoch` is the last that was handed out. So a store of what
/// this returns is conditional on the epoch.
LogFacts load_as_writer(Coordinator& coordinator, std::uint64_t epoch, const std::stop_token& stop);

} // namespace rflush::detail
