// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "explore.hpp"

#include "command.hpp"
#include "cut.hpp"
#include "updates.hpp"

#include <programs/common/program.hpp>
#include <programs/common/shell.hpp>
#include <rflush/common/fail.hpp>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace rflush::powercut {
namespace {

using namespace std::chrono_literals;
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

class Explorer {
public:
    Explorer(const Watch& watch, const Exploration& plan, std::stop_token stop)
        : watch_(watch), plan_(plan), stop_(std::move(stop)) {}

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
        const std::vector<std::uint64_t> points = choose_points(whole.status.points);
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
    [[nodiscard]] std::vector<std::uint64_t> choose_points(std::uint64_t count) const {
        std::vector<std::uint64_t> all(count);
        std::iota(all.begin(), all.end(), 1);
        std::vector<std::uint64_t> chosen;
        std::ranges::sample(
            all, std::back_inserter(chosen),
            static_cast<std::ptrdiff_t>(plan_.sample != 0 ? std::min(plan_.sample, count) : count),
            std::mt19937_64(plan_.seed));
        return chosen;
    }

    /// The command's status; nothing once its time is up, or if `enough` says so.
    template <class Enough>
    std::optional<int> await(Command& command, Enough enough) const {
        const detail::Deadline deadline(std::chrono::seconds(plan_.timeout));
        std::optional<int> status;
        while (!(status = command.wait(2ms)) && !enough() && deadline.left() > 0) {
            if (stop_.stop_requested()) {
                fail(std::make_error_code(std::errc::interrupted), "interrupted");
            }
        }
        return status;
    }

    [[nodiscard]] std::string describe_end(std::optional<int> status) const {
        return status ? fmt::format("ended with status {}", *status)
                      : fmt::format("did not end within {} s (--timeout)", plan_.timeout);
    }

    void require_success(const Command& command, std::optional<int> status,
                         std::string_view option) const {
        if (status != 0) {
            fail(std::make_error_code(std::errc::io_error),
                 "the {} command {}, before any cut; its output:\n{}", option, describe_end(status),
                 command.output());
        }
    }

    Trial attempt(std::uint64_t point, Loss loss) {
        const auto never = [] { return false; };
        const auto is_dark = [&] { return watch_.status().dark != 0; };
        watch_.restart();
        std::optional<Command> reset;
        if (!plan_.reset.empty()) {
            reset.emplace(plan_.reset);
            require_success(*reset, await(*reset, never), "--reset");
        }

        watch_.restart(point);
        Command workload(plan_.run);
        const std::optional<int> status = await(workload, is_dark);
        if (!is_dark()) {
            require_success(workload, status, "--run");
        }
        Cut cut(watch_, true);
        cut.lose(loss);
        // What was acknowledged has to reach wherever the workload keeps that for its check.
        workload.wait(std::chrono::milliseconds(plan_.settle));
        workload.kill();
        reset.reset();
        cut.finish();

        Command check(plan_.check);
        const std::optional<int> verdict = await(check, never);
        ++trials_;
        evicted_ = cut.status().evicted > evicted_.evicted ? cut.status() : evicted_;
        return {cut.status().points + 1, loss, cut.listing(), cut.status(), verdict,
                check.output()};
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
            "rflush-powercut explore {} --run {} --check {}", program::shell_word(watch_.device()),
            program::shell_word(plan_.run), program::shell_word(plan_.check));
        if (!plan_.reset.empty()) {
            command += " --reset " + program::shell_word(plan_.reset);
        }
        if (plan_.timeout != Exploration::default_timeout) {
            command += fmt::format(" --timeout {}", plan_.timeout);
        }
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
                           describe_point(trial), describe_end(trial.verdict),
                           lost.empty() ? ", although the cut lost nothing" : "",
                           trial.output.empty() ? "" : "\n", trial.output),
               {{"event", "failed"},
                {"point", trial.point},
                {"where", describe_point(trial)},
                {"check", describe_end(trial.verdict)},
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
    std::stop_token stop_;
    std::uint64_t trials_ = 0;
    std::vector<Update> untried_; ///< left behind by the workload's end
    rxe_watch_command evicted_{}; ///< of the trial that overflowed the log most
};

} // namespace

bool explore(const Watch& watch, const Exploration& plan, const std::stop_token& stop) {
    return Explorer(watch, plan, stop).run();
}

} // namespace rflush::powercut
