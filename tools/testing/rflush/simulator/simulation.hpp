// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One seeded history: real engines, over the model's regions and a coordinator in memory.
#pragma once

#include "checker.hpp"

#include <fmt/core.h>

namespace simulator {

using detail::Engine;
using detail::milliseconds;

class Simulation {
public:
    /// With `is_verbose` it prints what happens.
    Simulation(std::uint32_t seed, bool is_verbose);

    /// Faults, and then calm until the log is whole again. Throws a Violation.
    void run();

    /// Sums up every action of every engine, to show that a seed replays exactly.
    [[nodiscard]] std::uint32_t digest() const noexcept { return digest_; }
    /// How often each kind of thing has happened.
    [[nodiscard]] const std::map<std::string, std::size_t>& counts() const noexcept {
        return counts_;
    }

private:
    struct Connection {
        Endpoint address;
        detail::Time gives_up_at;
        std::string region{};
        std::shared_ptr<model::Link> link{}; ///< null while connecting
    };

    /// A call to the coordinator. It takes effect some time before its answer arrives, if either
    /// does.
    struct Call {
        std::optional<LogFacts> to_store{};
        bool has_effect = false;
        bool stored = false;
        LogFacts loaded{};
    };

    struct Writer {
        Writer(detail::EngineOptions options, detail::Time now) : engine(std::move(options), now) {}

        Engine engine;
        int number = 0;
        bool adopts = false;
        std::map<detail::ConnectionId, Connection> connections;
        std::optional<Call> call;
        std::map<std::string, detail::Time> cut_off_until; ///< from a region, or from "etcd"
        detail::Time paused_until{};
        bool is_closing = false;

        std::size_t known = 0;      ///< the acknowledgements before it started
        std::set<std::string> seen; ///< the regions that it had looked at when it took its epoch
        History history;
        Sequence reported = 0; ///< its last acknowledgement that the checker has had
    };

    // simulation.cpp: the writers, the network and the coordinator
    void tick();
    void start_writer(detail::EngineOptions::Purpose purpose, std::vector<Endpoint> replicas);
    void serve_connection(Writer& writer, detail::ConnectionId id, Connection& connection);
    void serve_call(Writer& writer);
    bool store(const LogFacts& facts);
    void carry_out(Writer& writer, detail::Action& action);
    void check_witnesses(const detail::Lineage& lineage) const;
    void take_history(Writer& writer);
    void report_acknowledgements(Writer& writer);
    void work(Writer& writer);
    void check_verdict(const std::string& text) const;
    void converge();
    bool is_whole(const Writer& writer);

    // faults.cpp
    void cause_fault();
    void make_mistake();
    void move_log(std::vector<Endpoint> list);
    void replace_region(const std::string& name, model::Image image);
    void flip_bit();
    void erase_second_logs();
    void erase_victim_of_lone_damage();
    void erase_diverged_replica();

    std::size_t below(std::size_t limit) { return world_.random() % limit; }
    bool one_in(std::size_t chances) { return below(chances) == 0; }
    std::string any_region() { return names_[below(names_.size())]; }
    [[nodiscard]] bool reaches(const Writer& writer, const std::string& target) const;
    /// Counts it under `kind`.
    void note(const std::string& kind, const std::string& details = {});

    const std::vector<std::string> names_{"a", "b", "c", "d", "e"};
    bool is_verbose_;
    model::World world_{names_};
    Checker checker_;
    detail::Time now_{};
    std::list<Writer> writers_;
    int writers_started_ = 0;
    bool is_calm_ = false;

    std::size_t min_replicas_ = 0;
    bool servers_name_regions_ = false;
    std::string victim_; ///< the one region that may be damaged or erased; none if empty
    std::map<std::string, std::string> region_at_; ///< by host
    std::map<std::string, detail::Time> outages_;  ///< until when nobody reaches a region
    std::map<std::string, detail::Time> replaced_at_;
    std::map<std::string, model::Image> checked_; ///< each region's header, as last checked

    LogFacts facts_;
    std::uint64_t revision_ = 0;
    std::vector<LogFacts> late_stores_;
    std::vector<LogFacts> etcd_backups_;
    std::map<std::string, model::Image> old_copies_;

    std::uint32_t digest_ = 0;
    std::map<std::string, std::size_t> counts_;
};

} // namespace simulator
