// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "admission.hpp"

#include <rflush/log.hpp>

#include <fmt/format.h>

namespace rflush::nbd {
namespace {

/// Makes the whole region durable. An NBD client can read data that earlier writers left unflushed,
/// and assumes that its own next flush makes that data durable. A native FLUSH need cover only its
/// own connection's writes, so this prefers a sync by the server, which covers all.
void flush_whole_region(const Options& options, std::uint64_t hold) {
    ConnectOptions by_request = resuming(options, hold);
    by_request.method = Method::request;
    Connection connection(options.server, by_request);
    if (!connection.method(Placement::persistent)) {
        connection = Connection(options.server, resuming(options, hold));
    }
    // Flush in parts, so that each ends within the time-out.
    const std::uint64_t part = options.connection.max_transfer;
    for (std::uint64_t offset = 0; offset < connection.size(); offset += part) {
        connection.flush({offset, std::min(part, connection.size() - offset)});
    }
}

Connection connect_exclusively(const Options& options) {
    ConnectOptions exclusive = options.connection;
    exclusive.exclusive = true;
    exclusive.force = options.force;
    try {
        return Connection(options.server, exclusive);
    } catch (const Error& problem) {
        if (problem.code() != Errc::in_use) {
            throw;
        }
        throw Error(problem.code(),
                    fmt::format("{} with force=true; readonly=true needs neither", problem.what()));
    }
}

} // namespace

ExportInfo admit(Connection& connection, const Options& options) {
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
    if (!options.allow_torn_sectors && connection.may_tear_sectors()) {
        throw Error(Errc::unsupported,
                    fmt::format("cannot export {}: it lies in DAX memory, where a power cut can "
                                "tear a sector; serve a namespace in sector mode (ndctl "
                                "create-namespace -m sector), or if the disk's users survive torn "
                                "sectors, give torn-sectors=true",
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

// Check with a read-only connection first, so that no writer is cut off for a region that cannot be
// exported.
std::uint64_t take_region(const Options& options) {
    std::optional<Connection> connection(std::in_place, options.server, resuming(options, 0));
    if (!admit(*connection, options).placement) {
        return 0;
    }
    connection.reset(); // the server may have room for only one client
    connection = connect_exclusively(options);
    const bool is_persistent = admit(*connection, options).placement == Placement::persistent;
    const std::uint64_t hold = connection->hold();
    connection.reset();
    if (is_persistent) {
        flush_whole_region(options, hold);
    }
    return hold;
}

ConnectOptions resuming(const Options& options, std::uint64_t hold) {
    ConnectOptions connection = options.connection;
    connection.read_only = hold == 0;
    connection.resume = hold;
    return connection;
}

} // namespace rflush::nbd
