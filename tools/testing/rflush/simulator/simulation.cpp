// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "simulation.hpp"

#include <rflush/common/fail.hpp>

namespace simulator {

using Purpose = detail::EngineOptions::Purpose;
using Stage = Engine::Stage;
namespace action = detail::action;

Simulation::Simulation(std::uint32_t seed, bool is_verbose) : is_verbose_(is_verbose) {
    world_.random.seed(seed);
    world_.flush_fails = [this] { return !is_calm_ && one_in(400); };
    checker_.allows_old_etcd = one_in(3);
    checker_.allows_old_copies = one_in(4);
    min_replicas_ = one_in(3) ? 1 : 2;
    servers_name_regions_ = one_in(2);
    victim_ = min_replicas_ > 1 && one_in(2) ? any_region() : "";
    for (const std::string& name : names_) {
        region_at_[name] = name;
    }
    note("history",
         fmt::format("old etcd {}, old copies {}, at least {} replicas, victim '{}'",
                     checker_.allows_old_etcd, checker_.allows_old_copies, min_replicas_, victim_));
}

void Simulation::note(const std::string& kind, const std::string& details) {
    ++counts_[kind];
    if (is_verbose_) {
        fmt::print("{:6} {} {}\n",
                   std::chrono::floor<milliseconds>(now_.time_since_epoch()).count(), kind,
                   details);
    }
}

bool Simulation::reaches(const Writer& writer, const std::string& target) const {
    const auto is_over = [&](const std::map<std::string, detail::Time>& ends) {
        const auto end = ends.find(target);
        return end == ends.end() || end->second <= now_;
    };
    return is_calm_ || (is_over(outages_) && is_over(writer.cut_off_until));
}

void Simulation::start_writer(Purpose purpose, std::vector<Endpoint> replicas) {
    Writer& writer =
        writers_.emplace_back(detail::EngineOptions{.purpose = purpose,
                                                    .replicas = std::move(replicas),
                                                    .log_name = "log",
                                                    .seed = world_.random(),
                                                    .timeout = milliseconds(800),
                                                    .replica_timeout = milliseconds(150),
                                                    .min_replicas = min_replicas_,
                                                    .scrub_rate = 1 << 20,
                                                    .piece_size = 512,
                                                    .retained = 1024,
                                                    .scrub_pause = milliseconds(1500)},
                              now_);
    writer.number = ++writers_started_;
    writer.known = checker_.acknowledgements();
    writer.adopts = purpose != Purpose::write;
    note(writer.adopts ? "adoptions" : "writers", std::to_string(writer.number));
}

void Simulation::serve_connection(Writer& writer, detail::ConnectionId id, Connection& connection) {
    if (!connection.link) {
        connection.region = region_at_.at(connection.address.host);
        if (reaches(writer, connection.region) && !one_in(4)) {
            connection.link = world_.connect(connection.region);
            const auto instance = std::uint64_t{static_cast<unsigned char>(connection.region[0])};
            writer.engine.on_connected(id, {8192, servers_name_regions_ ? instance : 0});
        } else if (now_ >= connection.gives_up_at) {
            writer.engine.on_failed(id, Error(Errc::timed_out, "no answer"), false);
        }
        return;
    }
    if (!reaches(writer, connection.region)) {
        return;
    }
    for (std::size_t steps = below(16); steps > 0 && connection.link->is_busy(); --steps) {
        connection.link->deliver_one();
    }
    std::vector<detail::Completion> completions;
    const auto problem = detail::problem_of([&] { connection.link->collect(completions); });
    for (detail::Completion& completion : completions) {
        writer.engine.on_completed(id, std::move(completion));
    }
    if (problem) {
        writer.engine.on_failed(id, *problem, connection.link->was_fenced());
    }
}

bool Simulation::store(const LogFacts& facts) {
    if (facts.revision != facts_.revision) {
        return false;
    }
    if (facts.in_sync_ids != facts_.in_sync_ids) {
        note("sets", fmt::format("{}.{} {}", facts.set_epoch, facts.set_version,
                                 detail::names_of(facts.in_sync)));
    }
    facts_ = facts;
    facts_.revision = ++revision_;
    return true;
}

void Simulation::serve_call(Writer& writer) {
    Call& call = *writer.call;
    if (!reaches(writer, "etcd") ? one_in(20) : !is_calm_ && one_in(60)) {
        if (call.to_store && !call.has_effect) {
            late_stores_.push_back(*call.to_store);
        }
        writer.call.reset();
        writer.engine.on_coordinator_failed(Error(Errc::no_coordinator, "etcd does not answer"));
    } else if (!reaches(writer, "etcd") || one_in(3)) {
        return;
    } else if (!std::exchange(call.has_effect, true)) {
        call.stored = call.to_store && store(*call.to_store);
        call.loaded = facts_;
    } else {
        const Call done = *std::exchange(writer.call, std::nullopt);
        done.to_store ? writer.engine.on_stored(done.stored) : writer.engine.on_loaded(done.loaded);
    }
}

// Without the operator's doing, no two replicas ever diverge, so such a verdict would be false.
void Simulation::check_verdict(const std::string& text) const {
    if (!checker_.allows_old_etcd && !checker_.allows_old_copies &&
        (text.find("diverged") != std::string::npos || text.find("restored") != std::string::npos ||
         text.find("old copy") != std::string::npos)) {
        throw Violation("a false refusal: " + text);
    }
}

void Simulation::carry_out(Writer& writer, detail::Action& action) {
    digest_ = detail::crc32c(detail::bytes_of(action.index()), digest_);
    if (const auto* post = std::get_if<action::Post>(&action)) {
        digest_ = detail::crc32c(post->operation.data.bytes, digest_);
        writer.connections.at(post->connection).link->post(post->operation);
    } else if (const auto* connect = std::get_if<action::Connect>(&action)) {
        writer.connections[connect->connection] = {connect->address, now_ + connect->timeout};
    } else if (const auto* disconnect = std::get_if<action::Disconnect>(&action)) {
        writer.connections.erase(disconnect->connection);
    } else if (const auto* notice = std::get_if<action::Notice>(&action)) {
        if (!notice->is_all_clear && notice->topic != "appends") {
            note(notice->text.find("repairing") != std::string::npos ? "repairs" : "notices",
                 fmt::format("{}: {}: {}", writer.number, notice->topic, notice->text));
            check_verdict(notice->text);
        }
    } else if (auto* storing = std::get_if<action::StoreFacts>(&action)) {
        writer.call = {std::move(storing->facts)};
        if (writer.engine.stage() == Stage::electing) {
            writer.seen.clear();
            for (const detail::Link& link : writer.engine.links()) {
                if (link.session.has_header) {
                    writer.seen.insert(writer.connections.at(link.session.id).region);
                }
            }
        } else if (writer.engine.stage() == Stage::recording) {
            take_history(writer);
        }
    } else {
        writer.call = Call{};
    }
}

// A witness that was never fenced could still acknowledge, and the proof would then be false.
void Simulation::check_witnesses(const detail::Lineage& lineage) const {
    for (const auto& [name, region] : world_.regions) {
        const detail::LogHeader header =
            detail::decode_header(region.visible, region.visible.size(), name);
        for (const detail::Term& term : lineage.terms) {
            if (!header.is_blank() && !checker_.allows_old_copies &&
                header.claim <= term.writer.epoch &&
                std::ranges::count(term.witnesses, header.replica_id >> 32) != 0) {
                throw Violation(fmt::format("the witness {} was never fenced", name));
            }
        }
    }
}

/// The history that a new writer is about to record, as its complete replicas have it.
void Simulation::take_history(Writer& writer) {
    const detail::RecordIndex& index = writer.engine.index();
    writer.reported = index.head().sequence - 1;
    for (const detail::Link& link : writer.engine.links()) {
        if (link.phase != detail::Link::Phase::replicating) {
            continue;
        }
        const Contents contents =
            checker_.read(world_.regions.at(writer.connections.at(link.session.id).region).durable);
        if (contents.snapshot.header.state ==
                detail::State{writer.engine.epoch(), index.head(), index.end().position} &&
            contents.snapshot.lineage == link.snapshot.lineage) {
            writer.history = contents.records;
            check_witnesses(contents.snapshot.lineage);
            if (!writer.adopts && !writer.history.empty() && !facts_.log_exists() &&
                facts_.writer == contents.snapshot.lineage.terms.back().writer.nonce) {
                throw Violation("a log that etcd has forgotten was taken over without an adoption");
            }
            // A writer that etcd has since replaced will record nothing.
            if (facts_.epoch <= writer.engine.epoch()) {
                checker_.check_takeover(writer.history, index.head().sequence, writer.seen,
                                        writer.known);
            }
            return;
        }
    }
    // Its replicas have all been taken from it since, so it gets no further.
    writer.engine.end(Error(Errc::stale_writer, "it has lost its replicas"));
}

void Simulation::report_acknowledgements(Writer& writer) {
    const Sequence last = writer.engine.backlog().acknowledged().sequence - 1;
    if (!writer.engine.is_established() || last == writer.reported) {
        return;
    }
    std::map<std::string, Contents> members;
    std::size_t replaced = 0;
    for (const auto& [name, region] : world_.regions) {
        Contents contents = checker_.read(region.durable);
        const auto& set = writer.engine.tracker().in_sync();
        if (replaced_at_.contains(name) && now_ - replaced_at_[name] < std::chrono::seconds(3)) {
            ++replaced; // it may have had the record, and its answer may have been on its way
        } else if (std::ranges::count(set, contents.snapshot.header.replica_id,
                                      &detail::Member::id) != 0) {
            members[name] = std::move(contents);
        }
    }
    for (; writer.reported < last; ++counts_["records"]) {
        const Sequence sequence = ++writer.reported;
        const RecordId record = writer.history.at(sequence);
        std::set<std::string> holders;
        std::size_t trimmed = 0;
        for (const auto& [name, contents] : members) {
            const auto found = contents.records.find(sequence);
            if (found != contents.records.end() && found->second == record) {
                holders.insert(name);
            } else if (sequence < contents.snapshot.header.state.head.sequence) {
                ++trimmed;
            } else if (!checker_.allows_old_copies) {
                throw Violation(fmt::format(
                    "record {} was acknowledged, and the member {} lacks it", sequence, name));
            }
        }
        if (holders.size() + trimmed + replaced < min_replicas_ && !checker_.allows_old_copies) {
            throw Violation(fmt::format("record {} was acknowledged on too few regions", sequence));
        }
        checker_.acknowledge(sequence, record, holders);
    }
}

void Simulation::work(Writer& writer) {
    Engine& engine = writer.engine;
    const detail::RecordIndex& index = engine.index();
    if (engine.free_space() < 1024 || one_in(40)) {
        const Sequence first =
            index.head().sequence +
            below(engine.backlog().acknowledged().sequence - index.head().sequence + 1);
        for (auto record = writer.history.begin(); record != writer.history.lower_bound(first);
             ++record) {
            checker_.allow_trim(record->second);
        }
        engine.trim(first);
        return;
    }
    // Few lengths, so that different writers' records often lie in the same places.
    std::vector<std::byte> encoded;
    detail::Place place = index.end();
    for (std::size_t count = 1 + below(2); count > 0; --count, ++place.sequence) {
        std::string text(one_in(8) ? 480 : 16 + below(2) * 64, '\0');
        std::ranges::generate(text.begin(), text.begin() + 16,
                              [&] { return static_cast<char>(below(256)); });
        model::Image record(detail::record_size(text.size()));
        detail::encode_records(std::array{as_bytes(text)}, place.sequence, engine.epoch(), record);
        writer.history[place.sequence] = checker_.offer(place, record);
        place.position += record.size();
        encoded.insert(encoded.end(), record.begin(), record.end());
    }
    engine.append_encoded(std::move(encoded));
}

void Simulation::tick() {
    now_ += milliseconds(10);
    for (Writer& writer : writers_) {
        if (writer.paused_until > now_) {
            continue;
        }
        writer.engine.set_time(now_);
        for (auto& [id, connection] : writer.connections) {
            serve_connection(writer, id, connection);
        }
        if (writer.call) {
            serve_call(writer);
        }
        if (writer.engine.stage() == Stage::leading && writer.engine.is_established() &&
            !is_calm_ && !writer.is_closing && one_in(4)) {
            work(writer);
        }
        writer.engine.advance();
        for (detail::Action& action : std::exchange(writer.engine.actions(), {})) {
            carry_out(writer, action);
        }
        report_acknowledgements(writer);
    }
    // What a lost connection had sent can still arrive.
    for (const auto& link : world_.links) {
        if (link.use_count() == 1 && link->is_busy() && one_in(3)) {
            link->deliver_one();
        }
    }
    if (!late_stores_.empty() && one_in(10)) {
        store(late_stores_[below(late_stores_.size())]);
    }
    for (const auto& [name, region] : world_.regions) {
        const Bytes header = Bytes(region.durable).first(detail::sparse_index_offset);
        if (model::Image& checked = checked_[name]; as_text(checked) != as_text(header)) {
            checked.assign(header.begin(), header.end());
            checker_.check_region(name, region.durable);
        }
    }
    writers_.remove_if([&](const Writer& writer) {
        if (const auto cause = detail::problem_of([&] { writer.engine.throw_if_ended(); })) {
            note(detail::is_transient(*cause) ? "ends" : "refusals",
                 fmt::format("{}: {}", writer.number, cause->what()));
            check_verdict(cause->what());
            return true;
        }
        return writer.is_closing && writer.engine.is_idle();
    });
}

bool Simulation::is_whole(const Writer& writer) {
    const detail::RecordIndex& index = writer.engine.index();
    return writer.engine.is_established() && facts_.in_sync.size() == names_.size() &&
           writer.engine.backlog().acknowledged() == index.end() &&
           std::ranges::all_of(world_.regions, [&](const auto& entry) {
               const Contents contents = checker_.read(entry.second.durable);
               return contents.damaged.empty() &&
                      contents.snapshot.header.state ==
                          detail::State{writer.engine.epoch(), index.head(), index.end().position};
           });
}

// The operator lists all regions. If a writer is refused, the operator follows its advice.
void Simulation::converge() {
    is_calm_ = true;
    late_stores_.clear();
    writers_.clear();
    const std::vector<Endpoint> all = model::endpoints(names_);
    erase_second_logs();
    move_log(all);
    const std::size_t refusals = counts_["refusals"];
    for (int ticks = 0; ticks < 6000 && !checker_.has_forked(); ++ticks) {
        if (writers_.empty()) {
            if (counts_["refusals"] > refusals + 1) {
                erase_victim_of_lone_damage();
                erase_diverged_replica();
            }
            const bool adopts = checker_.allows_old_etcd && counts_["refusals"] != refusals;
            start_writer(adopts ? Purpose::adopt_partially : Purpose::write, all);
        }
        tick();
        if (ticks % 20 == 0 && !writers_.empty() && is_whole(writers_.front())) {
            note("recoveries");
            return;
        }
        // A repair whose writer died before its flush hides the damage, until the cache is lost.
        if (ticks == 500 && !victim_.empty()) {
            world_.regions.at(victim_).cut_power(world_.random);
        }
        if (checker_.allows_old_copies && ticks == 300) {
            return; // replicas may then differ for good
        }
    }
    if (!checker_.has_forked()) {
        throw Violation("the log did not become whole again");
    }
    note("forks that nothing could tell");
}

void Simulation::run() {
    constexpr int most_writers = 20; // a lineage forgets writers beyond its limit
    for (int ticks = 0; ticks < 900; ++ticks) {
        if (writers_started_ < most_writers && writers_.size() < 3 &&
            one_in(writers_.empty() ? 10 : 150)) {
            start_writer(Purpose::write, model::endpoints({"a", "b", "c"}));
        }
        if (one_in(25)) {
            cause_fault();
        }
        if (one_in(40)) {
            make_mistake();
        }
        tick();
    }
    converge();
}

} // namespace simulator
