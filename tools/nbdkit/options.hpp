// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

namespace rflush::nbd {

/// The plugin's parameters. nbdkit-rflush-plugin(1) describes them.
struct Options {
    Endpoint server;
    /// Only a flush is ever this long. Splitting one would cost a disk sync for each part.
    ConnectOptions connection{.max_transfer = std::uint64_t{1} << 30};
    bool flush_region = false;
    bool allow_volatile = false;
    bool allow_torn_sectors = false;
    bool allow_remote_clients = false;
    bool force = false;
    bool read_only = false;

    /// Takes one KEY=VALUE of nbdkit's command line. On an error, reports it to nbdkit and returns
    /// false.
    bool set(const char* key, const char* value);
};

extern const char* const options_help;

} // namespace rflush::nbd
