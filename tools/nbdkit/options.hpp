// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

namespace rflush::nbd {

/// The plugin's parameters. nbdkit-rflush-plugin(1) describes them.
struct Options {
    Endpoint server;
    /// A write may take several work requests. Only a flush is ever as long as `max_transfer`, and
    /// splitting one would cost a disk sync for each part.
    ConnectOptions connection{.depth = 256, .max_transfer = std::uint64_t{1} << 30};
    /// How long requests wait for a lost server.
    std::chrono::seconds reconnect{120};
    std::uint64_t most_unflushed = 64 << 20;
    /// Unset: as suits the server's medium.
    std::optional<bool> flush_region;
    bool allow_volatile = false;
    bool allow_torn_sectors = false;
    bool allow_remote_clients = false;
    bool force = false;
    bool read_only = false;

    /// Takes one KEY=VALUE of nbdkit's command line. On an error, reports it to nbdkit and returns
    /// false.
    bool set(const char* key, const char* value);

private:
    bool set_time(const char* key, const char* value);

    bool has_reconnect_ = false;
};

extern const char* const options_help;

} // namespace rflush::nbd
