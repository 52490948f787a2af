// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "admission.hpp"

#include <rflush/log.hpp>

#include <fmt/format.h>

namespace rflush::nbd {

Terms admit(Connection& connection, const Options& options) {
    if (options.read_only || connection.read_only()) {
        return {connection.size(), std::nullopt};
    }
    const std::string server = to_string(options.server);
    if (!options.force && holds_log(connection)) {
        throw Error(Errc::foreign_region,
                    fmt::format("cannot export {}: the region holds an rflush log; readonly=true "
                                "spares it, and force=true lets clients overwrite it",
                                server));
    }
    try {
        connection.require(Placement::persistent);
        return {connection.size(), Placement::persistent};
    } catch (const Error& problem) {
        if (problem.code() != Errc::not_persistent) {
            throw;
        }
        if (!options.allow_volatile) {
            throw Error(problem.code(),
                        fmt::format("{}, or accept the risk with volatile=true", problem.what()));
        }
    }
    connection.require(Placement::global);
    return {connection.size(), Placement::global};
}

// A native FLUSH need cover only its own connection's writes. The server's own sync covers all.
void settle(const Options& options) {
    ConnectOptions by_request = options.connection;
    by_request.method = Method::request;
    Connection connection(options.server, by_request);
    if (!connection.method(Placement::persistent)) {
        connection = Connection(options.server, options.connection);
    }
    // In parts, each of which ends within the time-out.
    const std::uint64_t part = options.connection.max_transfer;
    for (std::uint64_t offset = 0; offset < connection.size(); offset += part) {
        connection.flush({offset, std::min(part, connection.size() - offset)});
    }
}

} // namespace rflush::nbd
