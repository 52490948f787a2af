// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How the engine claims a replica, which cuts off its last writer, and makes its header this
// writer's.
#include "../../common/fail.hpp"
#include "engine.hpp"

namespace rflush::detail {
namespace {

using Kind = Operation::Kind;

Operation commit_of(std::uint64_t offset, Bytes data, Word word) {
    return {Kind::commit, {offset, data.size()}, Buffer(data), word};
}

Operation commit_of_identity(const LogHeader& header) {
    return commit_of(identity_offset, bytes_of(encode_identity(header)), {magic_offset, log_magic});
}

Operation commit_of_state(const LogHeader& header) {
    return commit_of(slot_offsets.at(header.slot), bytes_of(encode_slot(header.state)),
                     encode_commit(header));
}

Operation commit_of_lineage(const Snapshot& snapshot) {
    const EncodedLineage encoded = encode_lineage(snapshot);
    return commit_of(encoded.offset, encoded.bytes, encoded.word);
}

/// The version and the identity's checksum share a word, so a replica changes its format at once.
Operation commit_of_upgrade(const LogHeader& header) {
    const Identity identity = encode_identity(header);
    return commit_of(replica_id_offset, bytes_of(identity.replica_id),
                     {identity_offset, load<Le64>(bytes_of(identity))});
}

} // namespace

void Engine::check_claim(const Link& link) {
    const LogHeader& header = link.snapshot.header;
    const Term* term = link.snapshot.lineage.find(writer_.epoch);
    // A claim that was made through a name that has since been retired may turn up at any address.
    const auto may_lead_here = [&](const Endpoint& address) {
        return address == link.address ||
               std::ranges::find(links_, address, &Link::address) == links_.end();
    };
    const bool is_own =
        term != nullptr ? term->writer == writer_ : std::ranges::any_of(claimed_, may_lead_here);
    if (header.claim < writer_.epoch || (header.claim == writer_.epoch && is_own)) {
        return;
    }
    if (header.claim == writer_.epoch && stage_ >= Stage::recovering) {
        throw term != nullptr
            ? divergence(link, link.state().head.sequence)
            : error(invalid_argument(),
                    "cannot use {} as a replica: this log already has that region "
                    "under another name, or another writer has the same epoch",
                    link.name());
    }
    detail::fail(Errc::stale_writer,
                 "cannot write the log on {} with epoch {}: a writer with epoch {} has taken it "
                 "over; stop, or take over with a higher epoch{}",
                 link.name(), writer_.epoch, header.claim,
                 header.claim == writer_.epoch ? ", and list no region under two names" : "");
}

Error Engine::lack_of_room(const Endpoint& address, std::uint64_t capacity, std::uint64_t needed,
                           bool is_blank) const {
    return error(Errc::log_full, "cannot keep {} bytes of records on {}: it has room for {}{}",
                 needed, to_string(address), capacity,
                 is_blank ? "; offer a larger region"
                 : options_.is_coordinated()
                     ? "; trim the log, or move it to larger regions"
                     : ", and a log does not grow with its region; trim the "
                       "log, or list a larger, blank region as one more "
                       "replica, append nothing, and then leave this one out");
}

void Engine::check_room_on(const Link& link, std::uint64_t more) const {
    if (const LogHeader& header = link.snapshot.header; index_.used() + more > header.capacity) {
        throw lack_of_room(link.address, header.capacity, index_.used() + more, header.is_blank());
    }
}

// A newer writer's claim may have been erased together with the region. So a region that lacks this
// writer's claim is claimed only if the coordinator, asked afterwards, still has this writer's
// epoch.
void Engine::claim_when_allowed(Link& link) {
    check_claim(link);
    check_room_on(link, 0);
    if (options_.is_coordinated() && link.snapshot.header.claim != writer_.epoch &&
        coordination_.last_good_load < link.session.needs_load) {
        coordination_.is_wanted = true;
    } else if (!is_closing_) {
        claim(link);
    }
}

void Engine::claim(Link& link) {
    const LogHeader& header = link.snapshot.header;
    std::deque<Operation>& script = link.session.script;
    // With a claim in it the region is no longer all zeros, and must not pass for foreign.
    if (header.magic == 0) {
        script.push_back({.kind = Kind::claim, .word = {magic_offset, creating_magic}});
    }
    if (header.is_blank()) {
        script.push_back({Kind::flush, {magic_offset, sizeof(Le64)}});
    }
    script.push_back(
        {.kind = Kind::claim, .word = {claim_offset, writer_.epoch}, .expected = header.claim});
    script.push_back({Kind::flush, {claim_offset, sizeof(Le64)}});
    claimed_ = united(std::move(claimed_), {link.address});
    enter(link, Phase::fencing);
}

void Engine::store_state(Link& link, const State& state) {
    LogHeader& header = link.snapshot.header;
    header.slot ^= 1;
    header.state = state;
    link.session.script.push_back(commit_of_state(header));
}

void Engine::store_lineage(Link& link) const {
    link.snapshot.lineage = lineage_;
    ++link.snapshot.generation;
    link.session.script.push_back(commit_of_lineage(link.snapshot));
}

void Engine::prepare(Link& link) {
    check_room_on(link, 0);
    Snapshot& replica = link.snapshot;
    LogHeader& header = replica.header;
    std::deque<Operation>& script = link.session.script;
    if (header.is_blank()) {
        header.magic = log_magic;
        header.id = *log_id_;
        header.replica_id = draw();
        store_state(link, {});
        store_lineage(link);
        script.push_back(commit_of_identity(header));
        enter(link, Phase::preparing);
        return;
    }
    // The last writer may have stored a word without a flush that succeeded. A power cut would then
    // bring back a blank region, or a word whose slot or records have since been reused. A flush
    // covers only its own connection's writes, so each word is stored again.
    script.push_back(commit_of_identity(header));
    script.push_back(commit_of_state(header));
    if (header.version > 1) {
        script.push_back(commit_of_lineage(replica));
    }
    // The state's epoch says that the replica has all of that writer's acknowledged records. It has
    // to go if this history has another writer under that number, or if records have been lost.
    State state = header.state;
    const Term* own = replica.lineage.find(state.epoch);
    const bool is_known = state.epoch < lineage_.terms.front().writer.epoch ||
                          (own != nullptr && lineage_.find(own->writer) != nullptr);
    state.tail = link.session.agreed;
    if (!is_known ||
        (state.epoch == writer_.epoch && state.tail < backlog_.acknowledged().position)) {
        state.epoch = 0;
    }
    // The records are cut first, so that they are a prefix of the history of either lineage.
    if (state != header.state) {
        store_state(link, state);
    }
    if (replica.lineage != lineage_) {
        store_lineage(link);
    }
    if (header.version < log_version) {
        header.version = log_version;
        header.replica_id = draw();
        script.push_back(commit_of_upgrade(header));
    }
    enter(link, Phase::preparing);
}

void Engine::start_replicating(Link& link) {
    Link::Session& session = link.session;
    const Snapshot& replica = link.snapshot;
    if (link.progress != nullptr) {
        link.progress->is_listed = false; // unless it is the same replica as before
    }
    Progress& progress = tracker_.track({replica.header.replica_id, link.address});
    link.progress = &progress;
    progress.is_listed = !options_.is_coordinated() || contains(list_, link.address);
    progress.is_leaving &= !progress.is_listed;
    progress.capacity = replica.header.capacity;
    progress.durable = link.state();
    progress.stored_set = replica.lineage.set.writer == writer_ ? replica.lineage.set.version : 0;
    tracker_.heard(progress, false);
    index_.trim(link.state().head);
    session.sent = session.agreed = link.state().tail;
    // Without a coordinator there is no scrub in the background, so the records are checked now.
    session.scrub.next_at = now_ + std::chrono::seconds(1);
    if (!options_.is_coordinated() && &link != takeover_.source) {
        session.scrub.pass = Scan{index_.head(), session.id};
        session.scrub.pass_end = session.agreed;
        session.scrub.urgent_until = UINT64_MAX;
    }
    link.problem.reset();
    link.failures = options_.is_coordinated() ? link.failures : 0;
    notice(link.name(), link.name() + " is back", true);
    enter(link, Phase::replicating);
}

} // namespace rflush::detail
