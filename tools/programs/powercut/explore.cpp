// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "explore.hpp"

#include "cut.hpp"
#include "updates.hpp"

#include <programs/common/program.hpp>
#include <programs/common/shell.hpp>
#include <rflush/common/fail.hpp>

#include <algorithm>
#include <random>
#include <set>

namespace rflush::powercut {
namespace {

using detail::fail;
using program::report;

/// As a point: after the workload has ended.
constexpr std::uint64_t at_the_end = 0;
constexpr std::size_t losses_shown = 10;

/// One run of the workload, with its cut and its check.
struct Trial {
    std::uint64_t point = 0;
    Loss loss;
    Listing listing;
    rxe_watch_command status{};
    std::optional<int> verdict; ///< the check's status; nothing if it did not end
    std::string output;
};

std::string describe_point(const Trial& trial) {
    const rxe_watch_point& point = trial.status.point;
    if (point.operation == RXE_WATCHED_NOTHING) {
        return "after the workload's end";
    }
    const std::string_view name = name_of(point.operation);
    if (point.qpn == 0) {
        return fmt::format("at an {}", name);
    }
    return fmt::format("before {}{} {}", point.is_response != 0 ? "the response to " : "",
                       name.starts_with('A') || name.starts_with('a') ? "an" : "a", name);
}

/// Other seeds, each of which loses something else of what this trial had at risk.
std::vector<Loss> other_states(Listing listing, std::uint64_t count, std::uint64_t seed) {
    const auto state_of = [&](Loss loss) {
        choose_losses(listing, loss);
        std::vector<std::uint64_t> state;
        std::ranges::transform(listing.pieces, std::back_inserter(state), &Piece::lost);
        return state;
    };
    std::set seen{state_of(std::nullopt)};
    std::vector<Loss> losses;
    std::minstd_rand random(seed);
    for (std::uint64_t tries = 0; losses.size() < count && tries < 16 * count; ++tries) {
        if (const Loss loss = random(); seen.insert(state_of(loss)).second) {
            losses.push_back(loss);
        }
    }
    return losses;
}

class CutExplorer {
public:
    CutExplorer(const Watch& watch, const Exploration& plan, std::stop_token stop)
        : watch_(watch), plan_(plan), explorer_(plan, {}, std::move(stop)) {}

    bool run() {
        if (plan_.point != 0) {
            return try_states(attempt(plan_.point, plan_.loss.value_or(std::nullopt)), 1, 1) &&
                   conclude(1);
        }
        // This run also counts the points.
        const Trial whole = attempt(at_the_end, plan_.loss.value_or(std::nullopt));
        if (whole.status.updated == 0) {
            fail(Errc::not_persistent,
                 "the workload updated no persistent memory through {}, so a cut shows nothing; "
                 "see that its server uses this device, and ask rflush-doctor about its memory",
                 watch_.device());
        }
        const std::vector<std::uint64_t> points = explorer_.choose_points(whole.status.points);
        std::uint64_t done = 0;
        const auto passes = [&](const Trial& first) {
            return try_states(first, ++done, points.size() + 1);
        };
        return passes(whole) &&
               std::ranges::all_of(
                   points,
                   [&](std::uint64_t point) { return passes(attempt(point, whole.loss)); }) &&
               conclude(done);
    }

private:
    Trial attempt(std::uint64_t point, Loss loss) {
        const auto is_dark = [&] { return watch_.status().dark != 0; };
        watch_.restart();
        auto reset = explorer_.reset("before any cut");

        watch_.restart(point);
        program::Command workload(program::in_shell(plan_.run), {});
        const std::optional<int> status = explorer_.await(workload, is_dark);
        if (!is_dark()) {
            explorer_.require_success({status, workload.output()}, "the --run command",
                                      "before any cut");
        }
        Cut cut(watch_, true);
        cut.lose(loss);
        // What was acknowledged has to reach wherever the workload keeps that for its check.
        workload.wait(std::chrono::milliseconds(plan_.settle));
        workload.kill();
        reset.reset();
        cut.finish();

        const program::Ending check = explorer_.check();
        ++trials_;
        evicted_ = cut.status().evicted > evicted_.evicted ? cut.status() : evicted_;
        return {
            cut.status().points + 1, loss, cut.listing(), cut.status(), check.status, check.output};
    }

    bool try_states(const Trial& first, std::uint64_t number, std::uint64_t total) {
        if (first.verdict != 0) {
            return explain(first);
        }
        if (first.status.point.operation == RXE_WATCHED_NOTHING) {
            untried_ = updates_unreachable(first.listing);
        }
        const std::vector<Loss> others = other_states(
            first.listing, plan_.loss ? 0 : plan_.states - 1, plan_.seed * 1'000'003 + first.point);
        for (const Loss loss : others) {
            if (const Trial trial = attempt(first.point, loss); trial.verdict != 0) {
                return explain(trial);
            }
        }
        const std::uint64_t states = others.size() + 1;
        report(fmt::format("[{}/{}] point {}, {}: {} passed", number, total, first.point,
                           describe_point(first), count_of(states, "state")),
               {{"event", "passed"},
                {"point", first.point},
                {"where", describe_point(first)},
                {"states", states},
                {"done", number},
                {"total", total}});
        return true;
    }

    [[nodiscard]] std::string replay_command(const Trial& trial) const {
        std::string command = fmt::format(
            "rflush-powercut explore {} --run {}{}", program::shell_word(watch_.device()),
            program::shell_word(plan_.run), program::options_to_replay(plan_));
        if (plan_.settle != Exploration::default_settle) {
            command += fmt::format(" --settle {}", plan_.settle);
        }
        return fmt::format("{} --point {} --lose {}", command, trial.point,
                           trial.loss ? fmt::format("some --seed {}", *trial.loss) : "all");
    }

    /// Returns false.
    [[nodiscard]] bool explain(const Trial& trial) const {
        const std::vector<Update> lost = updates_lost(trial.listing);
        report(fmt::format("FAILED at point {}, {}: the check {}{}{}{}", trial.point,
                           describe_point(trial), explorer_.describe_end(trial.verdict),
                           lost.empty() ? ", although the cut lost nothing" : "",
                           trial.output.empty() ? "" : "\n", trial.output),
               {{"event", "failed"},
                {"point", trial.point},
                {"where", describe_point(trial)},
                {"check", explorer_.describe_end(trial.verdict)},
                {"output", trial.output},
                {"bytes_lost", bytes_in(lost)}});
        print(lost, "lost", losses_shown);
        report("replay: " + replay_command(trial),
               {{"event", "replay"}, {"command", replay_command(trial)}});
        return false;
    }

    [[nodiscard]] bool conclude(std::uint64_t points) const {
        print_evictions(evicted_);
        if (!untried_.empty()) {
            print(untried_, "at risk", losses_shown);
            report("FAILED: these were at risk when their region went away, and no cut could lose "
                   "them; flush them, or leave the server running",
                   {{"event", "unreachable"}, {"bytes", bytes_in(untried_)}});
            return false;
        }
        report(fmt::format("the check passed after each of {}, at {}", count_of(trials_, "cut"),
                           count_of(points, "point")),
               {{"event", "explored"}, {"cuts", trials_}, {"points", points}});
        return true;
    }

    const Watch& watch_;
    const Exploration& plan_;
    program::Explorer explorer_;
    std::uint64_t trials_ = 0;
    std::vector<Update> untried_; ///< left behind by the workload's end
    rxe_watch_command evicted_{}; ///< of the trial that overflowed the log most
};

} // namespace

bool explore(const Watch& watch, const Exploration& plan, const std::stop_token& stop) {
    return CutExplorer(watch, plan, stop).run();
}

} // namespace rflush::powercut
