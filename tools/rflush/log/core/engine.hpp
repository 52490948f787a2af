// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "link.hpp"

namespace rflush::detail {

/// One writer of a log, from its takeover to its end. It has no I/O, threads or clock: give it the
/// time and the events, call advance(), and carry out the actions. The same events and seed always
/// give the same actions. Documentation/development/architecture.md has a map.
class Engine {
public:
    enum class Stage : std::uint8_t {
        loading,    ///< the coordinator's facts
        probing,    ///< the replicas' headers
        checking,   ///< whether they hold one history; both before and after fencing
        electing,   ///< the coordinator is asked for the epoch
        fencing,    ///< the last writer is cut off
        recovering, ///< the replicas are brought up to date
        recording,  ///< the coordinator is given the first set
        leading,
        ended,
    };

    Engine(EngineOptions options, Time now);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine() = default;

    // Events. Those of a connection that the engine has given up are ignored.
    void set_time(Time now) noexcept { now_ = now; }
    void on_connected(ConnectionId connection, RegionInfo region);
    void on_completed(ConnectionId connection, Completion completion);
    /// `closed_by_peer`: the server ended the connection, as it does when another writer fences it.
    void on_failed(ConnectionId connection, const Error& problem, bool closed_by_peer);
    void on_loaded(LogFacts facts);
    void on_stored(bool took_effect);
    void on_coordinator_failed(const Error& problem);

    /// Does all that the events so far allow.
    void advance();
    /// What is to be done, in order. The caller empties it.
    std::vector<Action>& actions() noexcept { return actions_; }
    /// When advance() is due again, even if no event comes.
    [[nodiscard]] Time wake_at() const noexcept { return wake_at_; }

    // Commands, for a writer that is leading.
    /// Throws unless that many more bytes of records fit.
    void check_room(std::uint64_t bytes) const;
    void append(std::span<const Bytes> records);
    /// The same, for records that the caller has encoded to follow the index's end.
    void append_encoded(std::vector<std::byte> records);
    /// Callers wait for this record and later ones. Once it is acknowledged they are likely to
    /// append again, so the open batch waits for them. 0: nobody waits.
    void set_oldest_awaited(Sequence sequence) noexcept { oldest_awaited_ = sequence; }
    /// Other callers are about to append, so the open batch waits for them too.
    void set_appends_coming(bool are_coming) noexcept { are_appends_coming_ = are_coming; }
    /// Whether there is an open batch, and it is waiting for such callers.
    [[nodiscard]] bool is_gathering() const noexcept;
    void trim(Sequence first);
    /// Throws if the last trim has failed.
    [[nodiscard]] bool is_trimmed_to(Sequence first) const;
    /// True once the scan has records ready, of those before the position `until`. Throws Trimmed,
    /// or the reason why no replica can provide them.
    bool fill(Scan& scan, std::uint64_t until);
    /// From now on it only makes the commit index durable.
    void close() noexcept { is_closing_ = true; }
    /// The first cause stands.
    void end(const Error& cause);

    // Commands that take the place of a coordinator.
    /// Makes the present replicas the set. With `seal`, it also sends the open batch.
    void sync(bool seal);
    void add(const Endpoint& address);
    void drop(const Endpoint& address);

    /// Whether that attempt to connect is still of use.
    [[nodiscard]] bool wants(ConnectionId connection) noexcept {
        return find(connection) != nullptr;
    }
    [[nodiscard]] Stage stage() const noexcept { return stage_; }
    /// Throws the cause, if it has ended.
    void throw_if_ended() const {
        if (cause_) {
            std::rethrow_exception(cause_);
        }
    }
    /// Whether all members have stored a set of this writer's. From then on, the records that it
    /// has inherited count as acknowledged.
    [[nodiscard]] bool is_established() const noexcept { return is_established_; }
    /// Whether it waits for no answer. After close(), only the members' answers count.
    [[nodiscard]] bool is_idle() const noexcept;
    [[nodiscard]] std::uint64_t epoch() const noexcept { return writer_.epoch; }
    [[nodiscard]] const RecordIndex& index() const noexcept { return index_; }
    [[nodiscard]] const Backlog& backlog() const noexcept { return backlog_; }
    [[nodiscard]] const ProgressTracker& tracker() const noexcept { return tracker_; }
    [[nodiscard]] const std::list<Link>& links() const noexcept { return links_; }
    [[nodiscard]] std::uint64_t free_space() const;
    /// For Purpose::compare, once it has ended without a cause.
    [[nodiscard]] std::vector<ReplicaReport> reports() const;

private:
    using Phase = Link::Phase;

    // engine.cpp: the loop, and what all parts use
    void advance(Link& link);
    void enter(Stage stage) noexcept;
    void enter(Link& link, Phase phase) noexcept;
    /// Whether that time has come. If not, advance() is due again then.
    bool is_due(Time time) noexcept;
    std::uint64_t draw() noexcept;
    Link* find(ConnectionId connection) noexcept;
    /// Finds the link, or adds it.
    Link& link_to(const Endpoint& address);
    /// Whether the takeover goes by a coordinator's set.
    [[nodiscard]] bool trusts_facts() const noexcept {
        return coordination_.facts.log_exists() && !options_.adopts();
    }
    void post(Link& link, Operation&& operation, Outstanding::Purpose purpose);
    bool run_script(Link& link);
    void notice(std::string topic, std::string text, bool is_all_clear = false);

    // connecting.cpp: connections, headers and failures
    void connect(Link& link);
    void probe(Link& link);
    void take_header(Link& link, std::vector<std::byte> page);
    void take_zeros(Link& link, Bytes bytes);
    void finish_probe(Link& link);
    void check_identity(Link& link);
    void check_silence(Link& link);
    void disconnect(Link& link);
    void fail(Link& link, const Error& problem, bool closed_by_peer = false);

    // takeover.cpp
    void advance_takeover();
    void start_probing();
    void await_probes();
    [[nodiscard]] bool is_member(const Link& link) const;
    [[nodiscard]] bool has_enough() const;
    void require_enough() const;
    void choose_epoch();
    void choose_source();
    void check();
    bool index_source();
    void check_intent() const;
    void refuse(const Error& problem, std::exception_ptr thrown);
    void elect();
    void await_fences();
    void await_recovery();
    void start_leading();

    // evidence.cpp: what the replicas say against the coordinator and the caller
    void check_authority() const;
    void check_source() const;

    // comparing.cpp
    void vet(Link& link);
    void compare(Link& link);
    void conclude(Link& link, const Comparison& comparison);
    void accept(Link& link, std::uint64_t agreed);
    [[nodiscard]] Error divergence(const Link& link, Sequence from) const;

    // fencing.cpp
    void check_claim(const Link& link);
    [[nodiscard]] Error lack_of_room(const Endpoint& address, std::uint64_t capacity,
                                     std::uint64_t needed, bool is_blank) const;
    void check_room_on(const Link& link, std::uint64_t more) const;
    void claim_when_allowed(Link& link);
    void claim(Link& link);
    void prepare(Link& link);
    void start_replicating(Link& link);
    static void store_state(Link& link, const State& state);
    void store_lineage(Link& link) const;

    // replicating.cpp
    void replicate(Link& link);
    void send_records(Link& link);
    [[nodiscard]] bool has_current_set(const Link& link) const noexcept;
    [[nodiscard]] bool has_current_header(const Link& link) const noexcept;
    [[nodiscard]] bool has_passed_a_multiple(const Link::Session& session,
                                             std::uint64_t spacing) const noexcept;
    bool update_header(Link& link);
    std::optional<Backlog::Piece> copy_from_others(Link& link);
    void post_records(Link& link, std::uint64_t position, Buffer&& records, bool commits);
    void post_commit_index(Link& link);
    void commit();
    void advance_trim();

    // scanning.cpp
    [[nodiscard]] bool is_late(const Link& link) const noexcept;
    Link* choose_holder(const Scan& scan);
    [[noreturn]] void throw_unreadable(const Scan& scan);
    void read_more(Scan& scan, Link& link, std::uint64_t length);
    void take_records(Scan& scan, Link& link);

    // scrubbing.cpp
    void note_damage(Link& link, Place place);
    void repair(Link& link);
    void scrub(Link& link);
    bool take_damage_reports(LogFacts& facts);

    // membership.cpp
    void review();
    void call_coordinator();
    void check_epoch(const LogFacts& facts) const;
    void set_list(const std::vector<Endpoint>& list);
    void take_first_facts(LogFacts loaded);
    void record(LogFacts facts);
    void forget_unused();
    void adopt_set(const std::vector<Member>& set);
    [[nodiscard]] std::vector<Member> complete_replicas() const;

    const EngineOptions options_;
    Time now_;
    Time wake_at_;
    std::uint64_t random_;
    std::vector<Action> actions_;
    bool has_changed_ = false; ///< advance() has to go round again

    Stage stage_ = Stage::loading;
    std::exception_ptr cause_; ///< of its end
    bool is_established_ = false;
    bool is_closing_ = false;
    WriterId writer_;
    std::optional<std::uint64_t> log_id_;
    std::vector<Endpoint> list_; ///< where the log is meant to be
    std::list<Link> links_;
    ConnectionId last_connection_ = 0;
    std::vector<Endpoint> claimed_; ///< where a claim of this writer's may have been stored

    // The history, which the takeover chooses and appends extend.
    Lineage lineage_;
    RecordIndex index_; ///< it includes the open batch
    Backlog backlog_;
    ProgressTracker tracker_{options_, backlog_, writer_.epoch, now_};
    Sequence oldest_awaited_ = 0;
    bool are_appends_coming_ = false;

    struct Takeover {
        std::size_t needed = 0; ///< replicas
        std::optional<Time> probes_end{};
        Link* source = nullptr;
        std::optional<Scan> scan{}; ///< of the source's newest records
        bool has_fenced = false;
        std::string last_refusal{};
        unsigned int refusals = 0;
    } takeover_;

    struct Trim {
        Sequence first = 0;
        std::optional<Scan> scan{};
        std::optional<Error> problem{};
    } trim_;

    struct Coordination {
        LogFacts facts{}; ///< as the takeover found them
        bool is_calling = false;
        bool is_wanted = false; ///< there is a reason to call before `next_at`
        Time next_at{};
        Time retry_at{};
        std::uint64_t loads_begun = 0;
        std::uint64_t last_good_load = 0;              ///< the last that showed this writer's epoch
        std::optional<std::vector<Member>> proposal{}; ///< of the store that is under way
        std::uint64_t last_version = 0;                ///< of the sets that it has proposed
        Time review_at{};
        std::optional<Time> waiting_since{};
    } coordination_;
};

} // namespace rflush::detail
