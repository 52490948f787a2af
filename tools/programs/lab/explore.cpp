// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "explore.hpp"

#include "journal.hpp"
#include "session.hpp"

#include <programs/common/shell.hpp>
#include <rflush/common/fail.hpp>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

namespace rflush::lab {
namespace {

using namespace std::chrono_literals;
using program::count_of;
using program::Ending;
using program::report;

constexpr std::string_view before_faults = "before any fault";
/// A run with a fault may take this long, and five times as long as the clean one. That leaves
/// room for the retries of a connection that has gone silent.
constexpr auto least_timeout = 15s;

/// One run of the command, and of the check.
struct Trial {
    Ending command, check;
    rxe_progress progress{};
    std::vector<Incident> incidents;
    std::chrono::steady_clock::duration took{};

    /// The request or the verb that the fault has hit.
    [[nodiscard]] std::string where() const {
        const auto hit = std::ranges::find(incidents, RXE_CAUSE_injected,
                                           [](const Incident& one) { return one.facts.cause; });
        return hit != incidents.end() ? hit->text() : "the fault was not reached";
    }
};

/// A shell that has run the program passes its signal on as a status, so that is all we judge by.
std::optional<int> crash_signal(std::optional<int> status) {
    constexpr std::array fatal{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPIPE};
    const auto* found = std::ranges::find(fatal, status.value_or(0) - 128);
    return found != fatal.end() ? std::optional(*found) : std::nullopt;
}

class FaultExplorer {
public:
    FaultExplorer(const Plan& plan, const program::Search& search, bool keeps_going)
        : plan_(plan), search_(search), keeps_going_(keeps_going),
          explorer_(search, plan.launch, program::stop_on_signals(true)) {}

    bool run(const std::vector<Rule>& rules) {
        const Trial clean = count_points(rules);
        if (clean.progress.findings != 0) {
            return judge(clean, rules.front(), 0);
        }
        std::uint64_t points = 0;
        for (std::size_t i = 0; i < rules.size() && (keeps_going_ || findings_ == 0); ++i) {
            points += explore_rule(rules[i], std::span(clean.progress.seen)[i], clean.took);
        }
        if (findings_ == 0) {
            report(fmt::format("no crash, hang or failed check at {}{}", count_of(points, "point"),
                               unreached_ == 0 ? ""
                                               : fmt::format("; {} of them did not come again, so "
                                                             "the command's requests vary",
                                                             unreached_)),
                   {{"event", "explored"}, {"points", points}, {"unreached", unreached_}});
        }
        return findings_ == 0;
    }

private:
    Trial count_points(std::vector<Rule> rules) {
        for (Rule& rule : rules) {
            rule.is.nth = UINT64_MAX;
        }
        Trial clean = attempt(rules);
        explorer_.require_success(clean.command, "the command", before_faults);
        explorer_.require_success(clean.check, "the --check command", before_faults);
        for (std::size_t i = 0; i < rules.size(); ++i) {
            const std::uint64_t count = std::span(clean.progress.seen)[i];
            if (count < std::max<std::uint64_t>(search_.point, 1)) {
                detail::fail(std::make_error_code(std::errc::result_out_of_range),
                             "the rule '{}' has {} in this command{}", rules[i].text,
                             count_of(count, "point"),
                             count == 0 ? ", so there is nothing to explore" : "");
            }
        }
        return clean;
    }

    std::uint64_t explore_rule(Rule rule, std::uint64_t count,
                               std::chrono::steady_clock::duration clean_time) {
        const bool takes_time =
            rule.is.fault == RXE_FAULT_DELAY || rule.is.fault == RXE_FAULT_PORT_DOWN;
        const auto extra = std::chrono::milliseconds(takes_time ? rule.is.value : 0);
        explorer_.set_default_timeout(static_cast<std::uint64_t>(
            std::chrono::ceil<std::chrono::seconds>(least_timeout + 5 * clean_time + extra)
                .count()));
        const std::vector<std::uint64_t> points =
            search_.point != 0 ? std::vector{search_.point} : explorer_.choose_points(count);
        std::uint64_t done = 0;
        for (const std::uint64_t point : points) {
            rule.is.nth = point;
            const Trial trial = attempt({rule});
            unreached_ += trial.progress.fired[0] == 0 ? 1 : 0;
            ++done;
            if (judge(trial, rule, point)) {
                report(fmt::format("[{}/{}] {},nth={}: {}; the command {}", done, points.size(),
                                   rule.text, point, trial.where(),
                                   explorer_.describe_end(trial.command.status)),
                       {{"event", "passed"},
                        {"rule", rule.text},
                        {"point", point},
                        {"where", trial.where()},
                        {"status", static_cast<std::uint64_t>(trial.command.status.value_or(0))}});
            } else if (!keeps_going_) {
                break;
            }
        }
        return done;
    }

    /// What --reset leaves running is older than the session, and so meets no fault.
    Trial attempt(const std::vector<Rule>& rules) const {
        const auto reset = explorer_.reset("before a run");
        Trial trial;
        {
            Journal journal;
            const Session session(plan_.for_driver(rules));
            const std::uint32_t id = session.progress().session;
            const auto start = std::chrono::steady_clock::now();
            program::Command command(plan_.command, plan_.launch);
            trial.command.status = explorer_.await(command, [&] {
                journal.update(id);
                return false;
            });
            trial.took = std::chrono::steady_clock::now() - start;
            journal.update(id);
            trial.progress = session.progress();
            trial.incidents = journal.incidents();
            command.kill();
            trial.command.output = command.output();
        }
        if (trial.command.status && !crash_signal(trial.command.status)) {
            trial.check =
                explorer_.check({fmt::format("RXE_LAB_STATUS={}", *trial.command.status)});
        }
        return trial;
    }

    [[nodiscard]] std::string replay_command(const Rule& rule, std::uint64_t point) const {
        std::string line = "rxe-lab run" + plan_.options_to_replay();
        if (point != 0) {
            line = fmt::format("rxe-lab explore --fault {} --point {}{}{}",
                               program::shell_word(rule.text), point, plan_.options_to_replay(),
                               program::options_to_replay(search_));
        }
        line += " --";
        for (const std::string& word : plan_.command) {
            line += " " + program::shell_word(word);
        }
        return line;
    }

    /// Returns false after describing a finding. Point 0 is the clean run.
    bool judge(const Trial& trial, const Rule& rule, std::uint64_t point) {
        std::string kind = "mistake";
        std::string what = "strict mode has findings";
        std::string output = trial.command.output;
        if (!trial.command.status) {
            kind = "hang";
            what = "the command " + explorer_.describe_end(std::nullopt);
        } else if (const auto number = crash_signal(trial.command.status)) {
            kind = "crash";
            what = fmt::format("the command crashed with SIG{}", sigabbrev_np(*number));
        } else if (trial.check.status != 0) {
            kind = "check";
            what = "the check " + explorer_.describe_end(trial.check.status);
            output +=
                (output.empty() || trial.check.output.empty() ? "" : "\n") + trial.check.output;
        } else if (trial.progress.findings == 0) {
            return true;
        }
        ++findings_;
        const std::string place =
            point != 0 ? fmt::format("at {},nth={}", rule.text, point) : std::string(before_faults);
        report(fmt::format("FAILED {}: {}{}{}", place, what, output.empty() ? "" : "\n", output),
               {{"event", "failed"},
                {"kind", kind},
                {"rule", rule.text},
                {"point", point},
                {"what", what},
                {"where", trial.where()},
                {"output", output}});
        for (const Incident& incident : trial.incidents) {
            report(incident.text() + (incident.is_finding() ? incident.advice() : ""),
                   incident.fields());
        }
        report("replay: " + replay_command(rule, point),
               {{"event", "replay"}, {"command", replay_command(rule, point)}});
        return false;
    }

    const Plan& plan_;
    const program::Search& search_;
    bool keeps_going_;
    program::Explorer explorer_;
    std::uint64_t findings_ = 0;
    std::uint64_t unreached_ = 0;
};

} // namespace

bool explore(const Plan& plan, const program::Search& search, bool keeps_going) {
    const std::vector<Rule> rules =
        plan.faults.empty()
            ? std::vector{parse_rule("verb"), parse_rule("error"), parse_rule("delay")}
            : plan.rules();
    for (const Rule& rule : rules) {
        if (!rule.takes_all()) {
            detail::fail(detail::invalid_argument(),
                         "cannot explore --fault '{}': explore tries each point in turn, so leave "
                         "out nth, every and chance; --point and --sample choose fewer",
                         rule.text);
        }
    }
    if (search.point != 0 && rules.size() != 1) {
        detail::fail(detail::invalid_argument(), "--point needs exactly one --fault");
    }
    static_cast<void>(plan.for_driver(rules)); // so that a slip is refused before --reset runs
    return FaultExplorer(plan, search, keeps_going).run(rules);
}

} // namespace rflush::lab
