// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "takeover.hpp"

#include "announcement.hpp"
#include "probe.hpp"

#include <list>

namespace rflush::detail {
namespace {

/// One attempt, with one epoch.
class Takeover {
public:
    Takeover(const Context& context, Coordinator& coordinator, unsigned int failures)
        : context_(context), coordinator_(coordinator), stop_(context.options().stop),
          failures_(failures), facts_(coordinator.load(stop_)),
          list_(facts_.log_exists() ? facts_.replicas : context.options().replicas),
          // Any replica of a log that is new to the coordinator may be the only one with a record.
          needed_(facts_.log_exists() ? context.fewest(list_.size()) : list_.size()) {
        check_options();
    }

    /// Nothing if the facts have changed meanwhile. It leaves out the replicas in `shunned`.
    std::optional<Victory> run(const std::vector<ReplicaError>& shunned) {
        look(shunned);
        const Writer::Expected expected = facts_.log_exists() ? expect() : Writer::Expected{};
        if (!take_epoch()) {
            return std::nullopt;
        }
        std::vector<Endpoint> members;
        std::list<StopLink> links;
        for (const Probe& probe : probes_) {
            links.emplace_back(stop_, probe.stop);
            if (is_member(probe)) {
                members.push_back(probe.endpoint);
            }
        }
        // The source is one of the members, and is chosen after they have been fenced.
        Writer writer(std::bind_front(&Takeover::stream_to, this), members, facts_.epoch, {},
                      expected);
        for (Probe& probe : probes_) {
            if (probe.stream && writer.replicas().size() < needed_) {
                add(writer, probe);
            }
        }
        return record(std::move(writer));
    }

private:
    void check_options() const {
        const std::string name = coordinator_.log_name();
        const std::vector<Endpoint>& given = context_.options().replicas;
        if (list_.empty()) {
            fail(Errc::no_log,
                 "cannot make the log '{}' without replicas; check the name, or list them", name);
        }
        // After a move to fewer, the last writer has kept old replicas to make up the number.
        if (context_.options().min_replicas > united(list_, facts_.in_sync).size()) {
            fail(invalid_argument(), "cannot keep the log '{}' on at least {} replicas: it has {}",
                 name, context_.options().min_replicas, list_.size());
        }
        if (!given.empty() && !std::ranges::is_permutation(given, list_)) {
            context_.notice("list", fmt::format("the log '{}' is on {}, not on the replicas that "
                                                "were listed; only a move changes that",
                                                name, names_of(list_)));
        }
    }

    /// Whether it has answered, and has every acknowledged record.
    [[nodiscard]] bool is_member(const Probe& probe) const {
        return probe.stream &&
               (!facts_.log_exists() || (contains(facts_.in_sync, probe.endpoint) &&
                                         probe.header.state.epoch >= facts_.set_epoch));
    }

    [[nodiscard]] std::size_t count_answers(const Probes& probes) const {
        return static_cast<std::size_t>(
            std::ranges::count_if(probes, [](const Probe& probe) { return !!probe.stream; }));
    }

    [[nodiscard]] bool has_member(const Probes& probes) const {
        return std::ranges::any_of(probes, std::bind_front(&Takeover::is_member, this));
    }

    void look(const std::vector<ReplicaError>& shunned) {
        const auto enough = [&](const Probes& probes) {
            return has_member(probes) && count_answers(probes) >= needed_;
        };
        std::vector<Endpoint> wanted = united(facts_.in_sync, list_);
        for (const ReplicaError& problem : shunned) {
            std::erase(wanted, problem.replica());
        }
        probes_ = probe_all(context_, wanted,
                            facts_.log_exists() ? std::optional(facts_.log_id) : std::nullopt,
                            failures_, enough);
        for (const ReplicaError& problem : shunned) {
            probes_.push_back({.endpoint = problem.replica(), .problem = problem});
        }
        if (!enough(probes_)) {
            refuse();
        }
        for (const Probe& probe : probes_) {
            if (!facts_.log_exists() && !probe.header.is_blank()) {
                check_name(probe);
            }
        }
    }

    /// Throws with the cause that decides whether it is worth waiting.
    [[noreturn]] void refuse() const {
        const bool lacks_source = facts_.log_exists() && !has_member(probes_);
        std::vector<Error> problems;
        for (const Probe& probe : probes_) {
            if (lacks_source ? contains(facts_.in_sync, probe.endpoint) : !probe.stream) {
                problems.push_back(probe.problem.value_or(lost_records(probe.endpoint)));
            }
        }
        // A new log needs all its replicas, and for an old one the first to return may do.
        const auto decisive = std::ranges::find(problems, facts_.log_exists(), is_passing);
        const Error& cause = decisive != problems.end() ? *decisive : problems.at(0);
        fail(cause.code(), "cannot take the log '{}' over: it needs {}; {}",
             coordinator_.log_name(),
             lacks_source ? "one of the replicas in sync, " + names_of(facts_.in_sync)
             : facts_.log_exists()
                 ? fmt::format("{} replicas, and has {}", needed_, count_answers(probes_))
                 : "all of its replicas the first time",
             cause.what());
    }

    /// Under two names, a log would have two writers that each keep an in-sync set of their own.
    void check_name(const Probe& probe) const {
        const auto found = at_replica(
            probe.endpoint, [&] { return read_announcement(*probe.stream, probe.header.id); });
        if (found && found->epoch == probe.header.state.epoch &&
            found->name != crc32c(as_bytes(coordinator_.log_name()))) {
            fail(Errc::foreign_region,
                 "cannot use {} for the log '{}': it holds a log of another name; check the name",
                 to_string(probe.endpoint), coordinator_.log_name());
        }
    }

    /// All members have the same records up to the last writer's signposts. Not reading those keeps
    /// a failover's time from growing with the log.
    [[nodiscard]] Writer::Expected expect() const {
        Writer::Expected expected{facts_.log_id, facts_.set_epoch, {Place{}}};
        for (const Probe& probe : probes_) {
            const auto read = [&] { return read_signposts(*probe.stream, facts_.log_id); };
            auto places =
                is_member(probe) ? at_replica(probe.endpoint, read) : std::vector<Place>();
            if (!places.empty() && places.back().position > expected.places.back().position) {
                expected.places = std::move(places);
            }
        }
        return expected;
    }

    /// The set that it goes on with is the one at the moment when the epoch rose.
    bool take_epoch() {
        for (const Probe& probe : probes_) {
            facts_.epoch = std::max(facts_.epoch, probe.header.claim);
        }
        ++facts_.epoch;
        return coordinator_.store(facts_, stop_);
    }

    std::unique_ptr<Store> stream_to(const Endpoint& replica) {
        Probe& probe = *std::ranges::find(probes_, replica, &Probe::endpoint);
        return probe.stream ? std::move(probe.stream)
                            : context_.connect(replica, failures_, probe.stop.get_token());
    }

    static void add(Writer& writer, const Probe& probe) {
        try {
            if (read_header(*probe.stream).claim == writer.epoch()) {
                throw stale_writer(*probe.stream, writer.epoch(), writer.epoch());
            }
            writer.add(probe.endpoint);
        } catch (const ReplicaError&) {
            throw;
        } catch (const Error& problem) {
            throw ReplicaError(problem, probe.endpoint);
        }
    }

    Victory record(Writer writer) {
        const std::vector<Endpoint> set = writer.replicas();
        Victory victory{{}, std::move(writer).hand_over(), {}, {}};
        for (const Endpoint& replica : set) {
            victory.stops.push_back(std::ranges::find(probes_, replica, &Probe::endpoint)->stop);
        }
        LogFacts& facts = victory.facts;
        do {
            facts = load_as_writer(coordinator_, facts_.epoch, stop_);
            if (!facts.log_exists()) {
                facts.replicas = list_;
                facts.log_id = victory.estate.id;
            }
            facts.set_epoch = facts.epoch;
            facts.in_sync = set;
        } while (!coordinator_.store(facts, stop_));
        return victory;
    }

    const Context& context_;
    Coordinator& coordinator_;
    std::stop_token stop_;
    unsigned int failures_;
    LogFacts facts_;
    std::vector<Endpoint> list_;
    std::size_t needed_;
    Probes probes_;
};

} // namespace

Victory take_over(const Context& context, Coordinator& coordinator, unsigned int failures) {
    for (std::vector<ReplicaError> shunned;;) {
        try {
            if (auto victory = Takeover(context, coordinator, failures).run(shunned)) {
                return std::move(*victory);
            }
        } catch (const ReplicaError& problem) {
            if (is_stop(problem)) {
                throw;
            }
            context.notice(to_string(problem.replica()), problem.what());
            shunned.push_back(problem);
        }
    }
}

} // namespace rflush::detail
