// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The commands that use a log in etcd without being its writer.
#include "client.hpp"

#include "record_text.hpp"

#include <rflush/follower.hpp>

#include <map>

namespace rflush::client::cluster {
namespace {

constexpr std::chrono::milliseconds between_looks{200};

[[noreturn]] void follow(LogFollower& follower, Sequence next, RecordPrinter& print) {
    const auto print_and_advance = [&](const Record& record) {
        next = record.sequence + 1;
        return print(record);
    };
    for (;;) {
        // This outlasts any outage, and throws only what waiting cannot mend.
        follower.wait(std::max<Sequence>(next, 1));
        try {
            next = follower.read(next != 0 ? next : follower.first(), print_and_advance);
        } catch (const Error& problem) {
            const bool oldest_has_gone = next == 0 && problem.code() == Errc::out_of_range;
            if (!oldest_has_gone && program::exit_for(problem.code()) != Exit::unreachable) {
                throw;
            }
            program::notice(problem.what());
            std::this_thread::sleep_for(between_looks);
        }
    }
}

/// Shows the log's status to `is_done` until it says so, or the log has no writer.
Exit await_writer(const Arguments& given, std::string_view request,
                  const std::function<bool(const LogStatus&)>& is_done) try {
    for (;; std::this_thread::sleep_for(between_looks)) {
        const LogStatus status = inspect_log(*given.coordinator, given.cluster);
        if (is_done(status)) {
            return Exit::ok;
        }
        if (status.writer.empty()) {
            program::report(fmt::format("the log has no writer; the next one will {} it", request),
                            {{"pending", true}});
            return Exit::ok;
        }
    }
} catch (const Error& problem) {
    if (problem.code() != Errc::no_coordinator) {
        throw;
    }
    detail::fail(problem.code(), "{}; the request to {} the log stands", problem.what(), request);
}

} // namespace

Exit read(const Arguments& given) {
    LogFollower follower(given.coordinator, given.cluster);
    auto print = RecordPrinter::for_standard_output(given.base64);
    if (given.follow) {
        follow(follower, given.sequence, print);
    }
    follower.read(given.sequence != 0 ? given.sequence : follower.first(), print);
    return Exit::ok;
}

Exit trim(const Arguments& given) {
    request_trim(*given.coordinator, given.sequence, given.cluster);
    return await_writer(given, "trim", [&](const LogStatus& status) {
        const bool done = status.first >= given.sequence;
        if (done) {
            report_extent("kept", status.first, status.last);
        }
        return done;
    });
}

Exit move(const Arguments& given) {
    move_log(*given.coordinator, given.servers, given.cluster);
    std::map<std::string, ReplicaState> shown;
    return await_writer(given, "move", [&](const LogStatus& status) {
        for (const ReplicaStatus& replica : status.replicas) {
            const auto [entry, is_new] = shown.emplace(to_string(replica.replica), replica.state);
            if (std::exchange(entry->second, replica.state) != replica.state || is_new) {
                const Description line = describe_replica(replica);
                program::report(line.text, line.fields);
            }
        }
        const LogFacts facts = given.coordinator->load({});
        if (!std::ranges::is_permutation(facts.replicas, given.servers)) {
            detail::fail(std::make_error_code(std::errc::operation_canceled),
                         "a later move has replaced this one; see 'info'");
        }
        const bool done = std::ranges::is_permutation(facts.in_sync, given.servers);
        if (done) {
            program::report("the log has moved", {{"moved", true}});
        }
        return done;
    });
}

Exit adopt(const Arguments& given) {
    adopt_log(given.coordinator, given.cluster, given.force);
    report_adoption(inspect_log(*given.coordinator, given.cluster));
    return Exit::ok;
}

Exit verify(const Arguments& given) {
    const LogFacts facts = given.coordinator->load({});
    if (!facts.log_exists()) {
        detail::fail(Errc::no_log,
                     "cannot verify the log '{}': etcd does not know it; check --name",
                     given.coordinator->log_name());
    }
    Arguments in_sync = given;
    in_sync.servers = facts.in_sync;
    return verify_log(in_sync);
}

} // namespace rflush::client::cluster
