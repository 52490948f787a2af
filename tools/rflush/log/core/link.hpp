// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "lineage.hpp"
#include "progress.hpp"

#include <map>
#include <utility>

namespace rflush::detail {

/// Reads records from whichever replica has them, and checks each. Engine::fill() does the work.
struct Scan {
    /// The bytes that one connection has sent so far, from the scan's place on.
    struct Read {
        ConnectionId connection = 0;
        std::uint64_t until = 0;
        std::vector<std::byte> bytes{};
        unsigned int pending = 0;
    };

    /// The first ready record, with its header.
    [[nodiscard]] Bytes front() const {
        return ready.bytes.first(record_size(load<RecordHeader>(ready.bytes).length));
    }
    void pop() {
        place = {place.position + front().size(), place.sequence + 1};
        ready.bytes = ready.bytes.subspan(front().size());
    }
    Buffer take_all() {
        place = ready_end;
        return std::exchange(ready, {});
    }

    Place place{};
    ConnectionId only = 0; ///< not 0: read from that connection alone
    Buffer ready{};        ///< whole, intact records from `place` to `ready_end`
    Place ready_end{};
    std::shared_ptr<Read> read{};
    std::size_t window = 4096; ///< it doubles, so that one record costs a short read
};

/// An operation that has been posted, and what its completion will mean.
struct Outstanding {
    enum class Purpose : std::uint8_t { header, zeros, script, update, other };

    Purpose purpose;
    std::size_t size = 0;
    std::weak_ptr<Scan::Read> read{};
    /// Once it completes, the replica has made these durable.
    State state{};
    std::uint64_t set_version = 0;
};

/// Walks a replica's records and the log's, side by side.
struct Comparison {
    Scan replica;
    Scan log;
    std::optional<Place> difference{}; ///< the replica's first record that the log does not have
};

/// Checks a replica's records in the background, and rewrites those that are damaged.
struct Scrub {
    struct Damage {
        Place place;
        Time retry_at{};
    };

    std::map<std::uint64_t, Damage> damage{}; ///< by position
    std::optional<Scan> repair{};
    std::optional<Scan> pass{};
    std::uint64_t pass_end = 0;
    Sequence urgent_until = 0; ///< the pass goes at full speed up to this record
    Sequence reported = 0;     ///< the record of the last report that it has taken up
    Time next_at{};
};

/// One address of the log, and the writer's connection to it.
struct Link {
    enum class Phase : std::uint8_t {
        disconnected, ///< until `retry_at`
        connecting,
        probing,     ///< its header is being read
        probed,      ///< it waits for a history to be compared with
        comparing,   ///< its records are being read, since its lineage does not settle the matter
        vetted,      ///< it can follow the history, and lose nothing that may be acknowledged
        rejected,    ///< it cannot, and the takeover has yet to decide what follows from that
        fencing,     ///< the claim is being stored; afterwards the header is read again
        preparing,   ///< its header is being made this writer's
        replicating, ///< it is being sent what it lacks
        failed,      ///< nothing more is tried, until the takeover ends or the caller adds it again
    };

    /// All that lasts only as long as one connection.
    struct Session {
        ConnectionId id = 0;
        RegionInfo region{};
        Time opened_at{};
        Time heard_at{}; ///< of the last answer, or of the first request after a silence
        std::deque<Outstanding> outstanding{};
        std::size_t bytes_in_flight = 0;

        /// Header changes. Each is durable before anything else is posted, since what follows may
        /// reuse the slot or the records that it frees.
        std::deque<Operation> script{};
        bool awaits_script = false;

        std::vector<std::byte> doubted_header{}; ///< the last one that did not decode
        unsigned int doubts = 0;
        std::uint64_t zeros_seen = 0; ///< at the start of a region that seems blank
        bool is_doubtfully_blank = false;
        bool has_header = false;
        bool is_claimed = false;
        bool is_vetted = false;       ///< and its header has not changed since
        bool has_moved = false;       ///< records moved between the last two readings of its header
        std::uint64_t needs_load = 0; ///< the coordinator's load that has to precede the claim

        std::optional<Comparison> comparison{};
        std::uint64_t agreed = 0; ///< it has the log's records up to this position
        std::uint64_t sent = 0;
        std::optional<Scan> copy{};
        Scrub scrub{};

        std::optional<Place> commit_index{};
        Time commit_index_at{};
        bool commit_index_is_durable = false;
    };

    [[nodiscard]] std::string name() const { return to_string(address); }
    [[nodiscard]] const State& state() const noexcept { return snapshot.header.state; }
    [[nodiscard]] Marks marks() const noexcept {
        return {snapshot.header.replica_id, session.region.instance};
    }
    [[nodiscard]] bool is_out() const noexcept {
        return phase == Phase::failed || phase == Phase::rejected;
    }
    /// Whether its header is known, and nothing has been found wrong with it.
    [[nodiscard]] bool is_usable() const noexcept {
        return session.has_header && phase != Phase::rejected;
    }

    Endpoint address;
    Phase phase = Phase::disconnected;
    Session session{};
    Snapshot snapshot{};          ///< as last read, with all changes that have been posted since
    Progress* progress = nullptr; ///< of the replica that was last prepared here
    std::optional<Error> problem{};
    unsigned int failures = 0;
    Time retry_at{};
    struct {
        Sequence last = 0;
        Sequence replaced_from = 0;
    } report{};                ///< of the last comparison, for a ReplicaReport
    bool is_candidate = false; ///< the takeover fences it, and may go on from its records
};

} // namespace rflush::detail
