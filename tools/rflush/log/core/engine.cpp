// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The engine's loop, its events, and the commands that need no more than a line or two.
#include "engine.hpp"

#include "../../common/fail.hpp"

namespace rflush::detail {

using Purpose = Outstanding::Purpose;

Engine::Engine(EngineOptions options, Time now)
    : options_(std::move(options)), now_(now), wake_at_(now), random_(options_.seed),
      list_(options_.replicas) {
    writer_.nonce = draw();
    if (!options_.is_coordinated()) {
        check_list(list_);
        start_probing();
    }
}

// This is SplitMix64. Its results are identities, for which 0 means none.
std::uint64_t Engine::draw() noexcept {
    std::uint64_t value = random_ += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return std::max<std::uint64_t>(value ^ value >> 31, 1);
}

void Engine::enter(Stage stage) noexcept {
    stage_ = stage_ == Stage::ended ? stage_ : stage;
    has_changed_ = true;
}

void Engine::enter(Link& link, Phase phase) noexcept {
    link.phase = phase;
    has_changed_ = true;
}

bool Engine::is_due(Time time) noexcept {
    wake_at_ = time > now_ ? std::min(wake_at_, time) : wake_at_;
    return time <= now_;
}

Link* Engine::find(ConnectionId connection) noexcept {
    const auto found = std::ranges::find_if(
        links_, [&](const Link& link) { return link.session.id == connection; });
    return found != links_.end() && stage_ != Stage::ended ? &*found : nullptr;
}

Link& Engine::link_to(const Endpoint& address) {
    const auto found = std::ranges::find(links_, address, &Link::address);
    return found != links_.end() ? *found : links_.emplace_back(Link{.address = address});
}

void Engine::notice(std::string topic, std::string text, bool is_all_clear) {
    actions_.emplace_back(action::Notice{std::move(topic), std::move(text), is_all_clear});
}

void Engine::end(const Error& cause) {
    if (stage_ != Stage::ended) {
        cause_ = std::make_exception_ptr(cause);
        enter(Stage::ended);
    }
}

void Engine::advance() {
    do {
        has_changed_ = false;
        wake_at_ = Time::max();
        if (stage_ < Stage::leading) {
            advance_takeover();
        } else if (stage_ == Stage::leading) {
            commit();
            if (trim_.first > index_.head().sequence) {
                advance_trim();
            }
        }
        for (Link& link : links_) {
            try {
                advance(link);
            } catch (const Error& problem) {
                fail(link, problem);
            }
        }
        if (options_.is_coordinated() && stage_ != Stage::ended) {
            review();
            call_coordinator();
        }
    } while (has_changed_);
}

void Engine::advance(Link& link) {
    if (stage_ == Stage::ended) {
        disconnect(link);
        return;
    }
    const bool has_history = stage_ >= Stage::recovering;
    if (link.phase == Phase::replicating) {
        if (run_script(link)) {
            replicate(link);
        }
    } else if (link.phase == Phase::disconnected && !is_closing_ && is_due(link.retry_at)) {
        connect(link);
    } else if (link.phase == Phase::probed && has_history) {
        vet(link);
    } else if (link.phase == Phase::comparing) {
        compare(link);
    } else if (link.phase == Phase::vetted && has_history) {
        link.session.is_claimed ? prepare(link) : claim_when_allowed(link);
    } else if (link.phase == Phase::fencing && run_script(link)) {
        link.session.is_claimed = true;
        probe(link);
    } else if (link.phase == Phase::preparing && run_script(link)) {
        start_replicating(link);
    }
    check_silence(link);
}

void Engine::post(Link& link, Operation&& operation, Purpose purpose) {
    Link::Session& session = link.session;
    if (session.outstanding.empty()) {
        session.heard_at = now_;
    }
    if (link.phase == Phase::replicating && !link.progress->owes_since) {
        link.progress->owes_since = now_;
    }
    const InSyncSet& set = link.snapshot.lineage.set;
    session.outstanding.push_back({.purpose = purpose,
                                   .size = operation.data.bytes.size(),
                                   .state = link.state(),
                                   .set_version = set.writer == writer_ ? set.version : 0});
    session.bytes_in_flight += operation.data.bytes.size();
    actions_.emplace_back(std::in_place_type<action::Post>, session.id, std::move(operation));
}

/// Posts the script's next step once the last has completed. True if all have.
bool Engine::run_script(Link& link) {
    Link::Session& session = link.session;
    if (!session.awaits_script && !session.script.empty()) {
        session.awaits_script = true;
        post(link, std::move(session.script.front()), Purpose::script);
        session.script.pop_front();
    }
    return !session.awaits_script;
}

void Engine::on_completed(ConnectionId connection, Completion completion) {
    Link* link = find(connection);
    if (link == nullptr) {
        return;
    }
    Link::Session& session = link->session;
    const Outstanding done = std::move(session.outstanding.front());
    session.outstanding.pop_front();
    session.bytes_in_flight -= done.size;
    session.heard_at = now_;
    if (link->phase == Phase::replicating) {
        tracker_.heard(*link->progress, !session.outstanding.empty());
        if (done.purpose == Purpose::script || done.purpose == Purpose::update) {
            link->progress->durable = done.state;
            link->progress->stored_set = done.set_version;
            session.agreed = done.state.tail;
        }
    }
    try {
        if (done.purpose == Purpose::header) {
            take_header(*link, std::move(completion.data));
        } else if (done.purpose == Purpose::zeros) {
            take_zeros(*link, completion.data);
        } else if (done.purpose == Purpose::script) {
            session.awaits_script = false;
            if (completion.mismatch) { // another writer's claim came first
                session.script.clear();
                std::erase(claimed_, link->address);
                probe(*link);
            }
        } else if (const auto read = done.read.lock()) {
            read->bytes.insert(read->bytes.end(), completion.data.begin(), completion.data.end());
            --read->pending;
        }
    } catch (const Error& problem) {
        fail(*link, problem);
    }
}

std::uint64_t Engine::free_space() const {
    const std::uint64_t capacity = tracker_.smallest().capacity;
    return capacity - std::min(capacity, index_.used());
}

void Engine::check_room(std::uint64_t bytes) const {
    throw_if_ended();
    if (bytes > free_space()) {
        const Progress& smallest = tracker_.smallest();
        throw lack_of_room(smallest.member.address, smallest.capacity, index_.used() + bytes,
                           false);
    }
}

void Engine::append(std::span<const Bytes> records) {
    const std::uint64_t size = space_for(records);
    check_room(size);
    if (const Place end = index_.end(); size != 0) {
        const MutableBytes room =
            backlog_.extend({end.position + size, end.sequence + records.size()});
        encode_records(records, end.sequence, writer_.epoch, room);
        for (const Bytes record : records) {
            index_.append_one(record_size(record.size()));
        }
    }
}

void Engine::append_encoded(std::vector<std::byte> records) {
    check_room(records.size());
    index_.append(records);
    backlog_.append(std::move(records), index_.end());
}

bool Engine::is_idle() const noexcept {
    return actions_.empty() && std::ranges::all_of(links_, [&](const Link& link) {
               const bool is_required = link.progress != nullptr && link.progress->is_required();
               return is_closing_
                          ? !is_required || link.phase != Phase::replicating ||
                                link.session.outstanding.empty()
                          : link.session.outstanding.empty() && link.phase != Phase::connecting;
           });
}

} // namespace rflush::detail
