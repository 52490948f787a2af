// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the set changes: through the coordinator, or without one at the caller's word.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {

/// The replicas that have all the records, checked and repaired where that cannot wait.
std::vector<Member> Engine::complete_replicas() const {
    std::vector<Member> complete;
    for (const Link& link : links_) {
        const Scrub& scrub = link.session.scrub;
        if (link.phase == Phase::replicating && tracker_.is_complete(*link.progress) &&
            (options_.is_coordinated() || (!scrub.pass && scrub.damage.empty()))) {
            complete.push_back(link.progress->member);
        }
    }
    return complete;
}

/// For a set that has been recorded. Nothing more is acknowledged until its members have stored it.
void Engine::adopt_set(const std::vector<Member>& set) {
    tracker_.confirm(set);
    lineage_.set = {writer_, coordination_.last_version, options_.is_coordinated(), ids_of(set)};
    has_changed_ = true;
}

void Engine::sync(bool seal) {
    throw_if_ended();
    const auto is_recorded = [](const Link& link) { return link.progress->is_required(); };
    if (tracker_.in_sync().size() != links_.size() || !std::ranges::all_of(links_, is_recorded)) {
        std::vector<Member> set(links_.size());
        std::ranges::transform(links_, set.begin(),
                               [](const Link& link) { return link.progress->member; });
        ++coordination_.last_version;
        tracker_.propose(set);
        adopt_set(set);
        forget_unused();
    }
    if (seal) {
        backlog_.seal();
    }
}

void Engine::add(const Endpoint& address) {
    throw_if_ended();
    check_list(united(list_, {address}));
    list_ = united(std::move(list_), {address});
    if (Link& link = link_to(address); link.phase == Phase::failed) {
        link.problem.reset();
        link.failures = 0;
        enter(link, Phase::disconnected);
    }
}

// Appends go on waiting for the replica until the next sync() makes a set without it.
void Engine::drop(const Endpoint& address) {
    const auto link = std::ranges::find(links_, address, &Link::address);
    if (link == links_.end() || links_.size() == 1) {
        detail::fail(invalid_argument(), "cannot drop {}: {}", to_string(address),
                     link == links_.end() ? "it is not a replica of this log"
                                          : "it is the last replica; add it again once it is back");
    }
    disconnect(*link);
    if (link->progress != nullptr) {
        link->progress->is_listed = false;
        link->progress->is_leaving = true;
    }
    links_.erase(link);
    std::erase(list_, address);
}

void Engine::forget_unused() {
    tracker_.remove([&](const Progress& progress) {
        return std::ranges::find(links_, &progress, &Link::progress) == links_.end();
    });
}

void Engine::set_list(const std::vector<Endpoint>& list) {
    list_ = list;
    tracker_.set_listed_count(list.size());
    for (const Endpoint& address : list) {
        link_to(address);
    }
    for (const Link& link : links_) {
        if (link.progress != nullptr) {
            link.progress->is_listed = contains(list, link.address);
            link.progress->is_leaving &= !link.progress->is_listed;
        }
    }
}

void Engine::review() {
    Coordination& state = coordination_;
    if (stage_ != Stage::leading || is_closing_ || !is_due(state.review_at)) {
        return;
    }
    state.review_at =
        now_ + std::clamp(options_.replica_timeout / 10, milliseconds(1), milliseconds(50));
    is_due(state.review_at);
    tracker_.review_learners();
    state.is_wanted |= tracker_.set_to_record().has_value();
    // A replica that is retired stores the set without it first, so that it can tell a later
    // writer.
    for (auto link = links_.begin(); link != links_.end();) {
        const bool is_needed =
            contains(list_, link->address) ||
            (link->progress != nullptr && (link->progress->is_required() ||
                                           (link->phase == Phase::replicating &&
                                            link->progress->stored_set != lineage_.set.version)));
        if (!is_needed) {
            disconnect(*link);
        }
        link = is_needed ? std::next(link) : links_.erase(link);
    }
    forget_unused();
    // The moment that it takes to remove a replica is not worth a notice.
    if (const std::string reason = tracker_.why_waiting(); reason.empty()) {
        if (std::exchange(state.waiting_since, std::nullopt)) {
            notice("appends", "appends go on", true);
        }
    } else if (!state.waiting_since) {
        state.waiting_since = now_;
    } else if (now_ - *state.waiting_since >= milliseconds(250)) {
        notice("appends", "appends wait: " + reason);
    }
}

// Every store is preceded by a load, and is conditional on what that load saw.
void Engine::call_coordinator() {
    Coordination& state = coordination_;
    if (state.is_calling || is_closing_) {
        return;
    }
    if (stage_ == Stage::loading || stage_ == Stage::recording ||
        (state.is_wanted && is_due(state.retry_at)) ||
        (stage_ == Stage::leading && is_due(state.next_at))) {
        state.is_calling = true;
        state.is_wanted = false;
        ++state.loads_begun;
        actions_.emplace_back(action::LoadFacts{});
    }
}

void Engine::check_epoch(const LogFacts& facts) const {
    if (facts.epoch != writer_.epoch || facts.writer != writer_.nonce) {
        detail::fail(Errc::stale_writer,
                     "cannot write the log '{}' with epoch {}: {}; campaign again",
                     *options_.log_name, writer_.epoch,
                     facts.epoch >= writer_.epoch
                         ? fmt::format("a writer with epoch {} has taken it over", facts.epoch)
                         : "the coordinator has forgotten that epoch");
    }
}

void Engine::take_first_facts(LogFacts loaded) {
    const LogFacts& facts = coordination_.facts = std::move(loaded);
    const std::string& name = *options_.log_name;
    list_ = trusts_facts() ? facts.replicas : options_.replicas;
    if (list_.empty()) {
        detail::fail(Errc::no_log,
                     "cannot make the log '{}' without replicas; check the name, or list them",
                     name);
    }
    // After a move to fewer, the last writer has kept old replicas to make up the number.
    if (options_.min_replicas > (trusts_facts() ? united(list_, facts.in_sync) : list_).size()) {
        detail::fail(invalid_argument(),
                     "cannot keep the log '{}' on at least {} replicas: it has {}", name,
                     options_.min_replicas, list_.size());
    }
    if (!options_.replicas.empty() && !std::ranges::is_permutation(options_.replicas, list_)) {
        notice("list", fmt::format("the log '{}' is on {}, not on the replicas that were listed; "
                                   "only a move changes that",
                                   name, names_of(list_)));
    }
    log_id_ = facts.log_exists() ? std::optional(facts.log_id) : std::nullopt;
    start_probing();
}

void Engine::on_loaded(LogFacts facts) {
    Coordination& state = coordination_;
    state.is_calling = false;
    state.next_at = now_ + std::chrono::seconds(1);
    try {
        if (stage_ == Stage::loading) {
            take_first_facts(std::move(facts));
        } else if (stage_ != Stage::ended) {
            check_epoch(facts);
            state.last_good_load = state.loads_begun;
            notice("coordinator", "the coordinator answers again", true);
            if (stage_ >= Stage::recording) {
                record(std::move(facts));
            }
        }
    } catch (const Error& problem) {
        end(problem);
    }
}

void Engine::record(LogFacts facts) {
    Coordination& state = coordination_;
    // The first set of a new or adopted log comes with fresh facts.
    if (facts.set_writer != writer_.nonce && (!facts.log_exists() || options_.adopts())) {
        facts.log_id = *log_id_;
        facts.replicas = list_;
        facts.trim = 0;
        facts.damaged.clear();
    }
    set_list(facts.replicas);
    bool has_news = false;
    if (stage_ == Stage::leading) {
        if (facts.set_writer != writer_.nonce || facts.set_version < lineage_.set.version) {
            tracker_.propose(
                tracker_.in_sync()); // a backup has replaced the set, so it is in doubt
        }
        if (facts.trim <= backlog_.acknowledged().sequence && facts.trim > index_.head().sequence) {
            trim(facts.trim);
        }
        has_news = take_damage_reports(facts);
        state.proposal = tracker_.set_to_record();
    }
    if (state.proposal) {
        tracker_.propose(*state.proposal);
        facts.set_epoch = writer_.epoch;
        facts.set_writer = writer_.nonce;
        facts.set_version = ++state.last_version;
        facts.in_sync = addresses_of(*state.proposal);
        facts.in_sync_ids = ids_of(*state.proposal);
    }
    if (state.proposal || has_news) {
        state.is_calling = true;
        actions_.emplace_back(action::StoreFacts{std::move(facts)});
    }
}

// A store that timed out may still take effect, until a later one succeeds and so makes its
// revision stale.
void Engine::on_stored(bool took_effect) {
    Coordination& state = coordination_;
    state.is_calling = false;
    state.is_wanted |= !took_effect;
    if (stage_ == Stage::electing) {
        enter(took_effect ? Stage::fencing : Stage::loading);
    } else if (took_effect && state.proposal) {
        adopt_set(*state.proposal);
        notice("set", "in sync: " + names_of(addresses_of(*state.proposal)),
               stage_ == Stage::recording);
        if (stage_ == Stage::recording) {
            start_leading();
        }
    }
}

void Engine::on_coordinator_failed(const Error& problem) {
    Coordination& state = coordination_;
    state.is_calling = false;
    if (stage_ < Stage::leading) {
        end(problem);
        return;
    }
    notice("coordinator", problem.what());
    state.retry_at = now_ + milliseconds(50);
    state.next_at = now_ + std::chrono::seconds(1);
}

} // namespace rflush::detail
