// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "writer.hpp"

#include "../common/fail.hpp"

namespace rflush::detail {

EngineOptions options_for(const std::vector<Endpoint>& replicas, std::uint64_t epoch,
                          const LogIntent& intent) {
    return {.replicas = replicas,
            .epoch = epoch,
            .will_trim = intent.trim,
            .will_append = space_for(intent.append)};
}

Writer::Writer(OpenChannel open, EngineOptions options, const ConnectOptions& connection) {
    options.timeout = options.replica_timeout =
        std::min<milliseconds>(connection.timeout, std::chrono::years(1));
    const auto connect_at_once = [open = std::move(open), connection](Driver& driver,
                                                                      Action& action) {
        const auto* connect = std::get_if<action::Connect>(&action);
        if (connect == nullptr) {
            return;
        }
        const auto attach = [&] {
            driver.attach(connect->connection, open(connect->address, connection, {}));
        };
        if (const auto problem = problem_of(attach)) {
            driver.engine().on_failed(connect->connection, *problem, false);
        }
    };
    driver_ = std::make_unique<Driver>(std::move(options), connect_at_once, true);
    run();
}

void Writer::run(milliseconds limit) {
    driver_->step();
    if (!engine().is_idle()) {
        await_idle(limit);
    }
    engine().throw_if_ended();
}

void Writer::await_idle(milliseconds limit) {
    for (const Deadline deadline(limit); !engine().is_idle() && deadline.left() != 0;
         driver_->step()) {
        if (!driver_->arm()) {
            Driver::Sleep sleep = driver_->prepare_sleep();
            wait_for(sleep.fds, Deadline(std::min(sleep.time, limit)));
            driver_->wake(sleep);
        }
    }
}

void Writer::throw_if_failed() const {
    engine().throw_if_ended();
    for (const Link& link : engine().links()) {
        if (link.problem) {
            throw ReplicaError(*link.problem, link.address);
        }
    }
}

Sequence Writer::stage(std::span<const Bytes> records) {
    driver_->engine().append(records);
    return engine().index().end().sequence - 1;
}

Sequence Writer::sync() {
    throw_if_failed();
    driver_->engine().sync(true);
    run();
    throw_if_failed();
    return last();
}

void Writer::read(Sequence from, const RecordVisitor& visit) {
    const Place end = engine().backlog().acknowledged();
    const auto fill = [&](Scan& scan) {
        try {
            while (!driver_->engine().fill(scan, end.position)) {
                run();
            }
        } catch (const ReplicaError&) {
            throw;
        } catch (const Error&) {
            throw_if_failed();
            throw;
        }
    };
    reached_ = visit_records(start_of_read(engine(), from, reached_), from, end, fill, visit);
}

void Writer::trim(Sequence first) {
    throw_if_failed();
    driver_->engine().trim(first);
    driver_->engine().sync(false);
    run();
    throw_if_failed();
    static_cast<void>(engine().is_trimmed_to(first)); // which throws if the record was not found
}

void Writer::add(const Endpoint& replica) {
    const bool was_present = contains(replicas(), replica);
    driver_->engine().add(replica);
    run();
    const std::optional<Error> problem =
        std::ranges::find(engine().links(), replica, &Link::address)->problem;
    if (problem) {
        if (!was_present) {
            drop(replica);
        }
        throw ReplicaError(*problem, replica);
    }
}

void Writer::drop(const Endpoint& replica) {
    driver_->engine().drop(replica);
    driver_->step();
}

void Writer::close() {
    driver_->engine().close();
    run(std::chrono::seconds(3));
}

std::vector<Endpoint> Writer::replicas() const {
    std::vector<Endpoint> addresses(engine().links().size());
    std::ranges::transform(engine().links(), addresses.begin(), &Link::address);
    return addresses;
}

} // namespace rflush::detail
