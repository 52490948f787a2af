// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the engine connects to a replica, reads its header, and deals with its failure.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

void Engine::connect(Link& link) {
    link.session = {.id = ++last_connection_, .opened_at = now_};
    const unsigned int failures =
        stage_ < Stage::leading ? options_.failed_takeovers : link.failures;
    actions_.emplace_back(
        action::Connect{link.session.id, link.address,
                        attempt_timeout(options_.timeout, options_.replica_timeout, failures)});
    enter(link, Phase::connecting);
}

void Engine::on_connected(ConnectionId connection, RegionInfo region) {
    Link* link = find(connection);
    if (link == nullptr) {
        return;
    }
    link->session.region = region;
    if (const auto problem = problem_of([&] { check_region_size(region.size, link->name()); })) {
        fail(*link, *problem);
    } else {
        probe(*link);
    }
}

void Engine::probe(Link& link) {
    link.session.comparison.reset();
    enter(link, Phase::probing);
    post(link, {Operation::Kind::read, {0, ring_offset}}, Outstanding::Purpose::header);
}

// A read can overlap another writer's update, so only what reads the same twice counts as wrong.
void Engine::take_header(Link& link, std::vector<std::byte> page) {
    constexpr unsigned int most_doubts = 16;
    Link::Session& session = link.session;
    Snapshot found;
    try {
        found = decode_snapshot(page, session.region.size, link.name());
    } catch (const Error&) {
        if (page == session.doubted_header || ++session.doubts == most_doubts) {
            throw;
        }
        session.doubted_header = std::move(page);
        probe(link);
        return;
    }
    const Snapshot& before = link.snapshot;
    session.has_moved = !only_grew(before.header, found.header) || before.lineage != found.lineage;
    if (session.has_moved || before.header.state != found.header.state) {
        session.is_vetted = false;
        session.agreed = 0;
        session.scrub = {};
    }
    session.needs_load = coordination_.loads_begun + 1;
    link.snapshot = std::move(found);
    if (link.snapshot.header.magic == 0) {
        session.zeros_seen = 0;
        take_zeros(link, page);
    } else {
        finish_probe(link);
    }
}

void Engine::take_zeros(Link& link, Bytes bytes) {
    Link::Session& session = link.session;
    session.zeros_seen += bytes.size();
    const std::uint64_t left = std::min(session.region.size, blank_size) - session.zeros_seen;
    if (!is_all_zero(bytes)) {
        // Another writer may have begun to create a log there, and then its magic shows next time.
        if (std::exchange(session.is_doubtfully_blank, true)) {
            throw not_a_log(link.name());
        }
        probe(link);
    } else if (left != 0) {
        post(link, {Operation::Kind::read, {session.zeros_seen, std::min(left, largest_operation)}},
             Outstanding::Purpose::zeros);
    } else {
        finish_probe(link);
    }
}

void Engine::finish_probe(Link& link) {
    link.session.doubts = 0;
    if (const LogHeader& header = link.snapshot.header; !header.is_blank()) {
        check_log_id(header, log_id_.value_or(header.id), link.name());
        log_id_ = header.id;
    }
    // A stage before this one has yet to choose the epoch.
    if (stage_ >= Stage::fencing || takeover_.has_fenced) {
        check_claim(link);
    }
    if (link.problem && !options_.is_coordinated()) {
        throw Error(*link.problem); // it was connected again only to see whether it had been fenced
    }
    check_identity(link);
    link.session.has_header = true;
    enter(link, link.session.is_vetted ? Phase::vetted : Phase::probed);
}

// A replica is used under one name at a time. A listed name wins over one that no longer is.
void Engine::check_identity(Link& link) {
    for (Link& other : links_) {
        if (&other == &link || !other.session.has_header || !link.marks().match(other.marks())) {
            continue;
        }
        if (contains(list_, other.address) || !contains(list_, link.address)) {
            throw same_replica(link.address, other.address);
        }
        fail(other, error(Errc::peer_lost, "{} has moved to {}", other.name(), link.name()));
    }
}

void Engine::check_silence(Link& link) {
    const bool is_streaming = stage_ == Stage::leading && link.phase == Phase::replicating;
    if (link.session.outstanding.empty()) {
        return;
    }
    const milliseconds limit = is_streaming
                                   ? options_.timeout
                                   : attempt_timeout(options_.timeout, options_.replica_timeout,
                                                     options_.failed_takeovers + link.failures);
    if (is_due(link.session.heard_at + limit)) {
        throw error(Errc::timed_out,
                    "lost the connection to {}: no answer for {} ms; check the server, or allow a "
                    "longer time-out",
                    link.name(), limit.count());
    }
}

void Engine::disconnect(Link& link) {
    if (link.session.id == 0) {
        return;
    }
    actions_.emplace_back(action::Disconnect{link.session.id});
    link.session = {};
    if (link.progress != nullptr) {
        link.progress->is_connected = false;
        link.progress->owes_since = link.progress->owes_since.value_or(now_);
    }
    enter(link, Phase::failed);
}

void Engine::on_failed(ConnectionId connection, const Error& problem, bool closed_by_peer) {
    if (Link* link = find(connection)) {
        fail(*link, problem, closed_by_peer);
    }
}

void Engine::fail(Link& link, const Error& problem, bool closed_by_peer) {
    const bool is_verdict = problem.code() == Errc::diverged || problem.code() == Errc::damaged;
    if (problem.code() == Errc::stale_writer) {
        end(problem);
        return;
    }
    if (stage_ == Stage::checking && is_verdict && link.session.has_header) {
        link.problem = problem;
        link.session.comparison.reset();
        link.session.agreed = 0;
        enter(link, Phase::rejected);
        return;
    }
    const bool was_claimed = link.session.is_claimed;
    const bool had_worked =
        link.phase == Phase::replicating &&
        link.session.heard_at - link.session.opened_at > std::chrono::seconds(1);
    disconnect(link);
    link.failures = had_worked ? 0 : link.failures + 1;
    link.retry_at = now_;
    if (!options_.is_coordinated()) {
        // The server also closes a connection whose claim was not yet stored, if another writer
        // marks a blank region at that moment. Then the new connection is good for another try.
        constexpr unsigned int most_tries = 3;
        const bool looks_again = closed_by_peer && !link.problem && link.failures <= most_tries;
        if (!link.problem && (was_claimed || !looks_again)) {
            link.problem = problem;
        }
        enter(link, looks_again ? Phase::disconnected : Phase::failed);
        return;
    }
    link.problem = problem;
    // Until the last writer is fenced, its moves can look like damage or like a second history. The
    // replica is judged again once this writer leads.
    const bool may_be_a_race = is_verdict && stage_ < Stage::recovering;
    if (stage_ == Stage::leading || (!is_transient(problem) && !may_be_a_race)) {
        notice(link.name(), problem.what());
    }
    if (stage_ == Stage::leading) {
        // The first new try comes at once, since a takeover looks like any other lost connection.
        const unsigned int failures = std::min(link.failures, 8U);
        link.retry_at += std::min(milliseconds(100) * failures * failures,
                                  milliseconds(is_transient(problem) ? 500 : 5000));
        enter(link, Phase::disconnected);
    }
}

} // namespace rflush::detail
