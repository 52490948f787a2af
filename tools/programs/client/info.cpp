// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The command info, with etcd and without.
#include "client.hpp"

namespace rflush::client {
namespace {

void print(const Description& line) {
    program::report(line.text, line.fields);
}

Description describe_log(const LogStatus& status, bool has_coordinator) {
    Description line{fmt::format("epoch {}", status.epoch), {{"epoch", status.epoch}}};
    if (has_coordinator) {
        line.text += status.writer.empty() ? "; no writer" : "; writer " + status.writer;
        line.fields.push_back({"writer", status.writer});
    }
    if (std::ranges::count(status.replicas, ReplicaState::in_sync, &ReplicaStatus::state) == 0) {
        line.text += "; no replica that is in sync can be read";
        return line;
    }
    line.text += fmt::format("; {}; {} bytes free", extent("has", status.first, status.last),
                             status.free_space);
    line.fields.insert(
        line.fields.end(),
        {{"first", status.first}, {"last", status.last}, {"free", status.free_space}});
    return line;
}

void print_status(const LogStatus& status, bool has_coordinator) {
    print(describe_log(status, has_coordinator));
    for (const ReplicaStatus& replica : status.replicas) {
        Description line = describe_replica(replica);
        if (has_coordinator) {
            const bool counted_on = replica.in_set && replica.state != ReplicaState::in_sync;
            line.text += counted_on ? "; still in the in-sync set" : "";
            line.text += replica.leaving ? "; leaving" : "";
            line.fields.insert(line.fields.end(),
                               {{"in_set", replica.in_set}, {"leaving", replica.leaving}});
        }
        print(line);
    }
}

/// With --json, all is in one object.
void info_of_one(const Arguments& given) {
    std::optional<Connection> connection(std::in_place, given.servers[0],
                                         detail::for_reading(given.connection));
    const bool log = holds_log(*connection);
    Description region = describe_region(*connection, log);
    connection.reset(); // the server may have room for only one more client
    if (log) {
        const LogStatus status = inspect_log(given.servers, given.connection);
        for (const Description& line :
             {describe_log(status, false), describe_replica(status.replicas.at(0))}) {
            region.text += '\n' + line.text;
            region.fields.insert(region.fields.end(), line.fields.begin(), line.fields.end());
        }
    }
    print(region);
}

void info_of_several(const Arguments& given) {
    const LogStatus status = inspect_log(given.servers, given.connection);
    const auto answering = std::ranges::find_if(status.replicas, [](const ReplicaStatus& replica) {
        return replica.state != ReplicaState::unreachable;
    });
    Connection connection(answering != status.replicas.end() ? answering->replica
                                                             : given.servers[0],
                          detail::for_reading(given.connection));
    print(describe_region(connection, holds_log(connection)));
    print_status(status, false);
}

} // namespace

Description describe_replica(const ReplicaStatus& replica) {
    const std::string name = to_string(replica.replica);
    const std::string state(to_string(replica.state));
    Description line{name + ": " + state, {{"server", name}, {"state", state}}};
    if (!replica.problem.empty()) {
        line.text += " (" + replica.problem + ")";
        line.fields.push_back({"problem", replica.problem});
    }
    if (replica.capacity != 0 && replica.state != ReplicaState::blank &&
        replica.state != ReplicaState::unusable) {
        line.text += fmt::format("; {}; capacity {} bytes",
                                 extent("has", replica.first, replica.last), replica.capacity);
        line.fields.insert(
            line.fields.end(),
            {{"first", replica.first}, {"last", replica.last}, {"capacity", replica.capacity}});
    }
    return line;
}

Exit info(const Arguments& given) {
    (given.servers.size() == 1 ? info_of_one : info_of_several)(given);
    return Exit::ok;
}

Exit cluster::info(const Arguments& given) {
    print_status(inspect_log(*given.coordinator, given.cluster), true);
    return Exit::ok;
}

} // namespace rflush::client
