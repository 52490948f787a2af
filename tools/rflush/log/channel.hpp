// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "core/messages.hpp"

#include <poll.h>

#include <array>

namespace rflush::detail {

/// A writer's connection to one region. Only explain() waits, so one thread can serve many.
class Channel {
public:
    Channel() = default;
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    virtual ~Channel() = default;

    [[nodiscard]] virtual RegionInfo region() const = 0;

    /// Starts the operation, or queues it until there is room. A failure shows in collect().
    virtual void post(Operation&& operation) = 0;
    /// Adds the new completions, in order. After that it throws if the connection has failed.
    virtual void collect(std::vector<Completion>& completions) = 0;

    /// Makes news wake descriptors(). If true, some may have come before: collect() once more.
    virtual bool arm() = 0;
    /// An entry with a negative descriptor is unused.
    [[nodiscard]] virtual std::array<pollfd, 2> descriptors() const = 0;
    /// Takes descriptors() as poll() has left them.
    virtual void take_events(std::span<const pollfd> fds) = 0;

    /// After a failure: whether the server closed the connection.
    [[nodiscard]] virtual bool closed_by_peer() const = 0;
    /// After a failure: throws the cause, if the server can tell a better one.
    virtual void explain() {}
};

/// Makes a channel, and may wait for that until a stop is requested. Tests have their own.
using OpenChannel = std::function<std::unique_ptr<Channel>(const Endpoint&, const ConnectOptions&,
                                                           const std::stop_token&)>;

/// Throws unless the region can be made persistent, or the options ask only to read.
std::unique_ptr<Channel> open_channel(const Endpoint& replica, ConnectOptions options,
                                      const std::stop_token& stop);

} // namespace rflush::detail
