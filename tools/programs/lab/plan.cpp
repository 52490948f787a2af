// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "plan.hpp"

#include "names.hpp"

#include <programs/common/shell.hpp>
#include <rflush/common/fail.hpp>

#include <CLI/CLI.hpp>
#include <unistd.h>

namespace rflush::lab {
namespace {

/// A part that reports a finding has that finding's name.
constexpr std::array checks{Name{"send_buffer_changed", RXE_CHECK_SEND_BUFFER},
                            Name{"missing_fence", RXE_CHECK_FENCE},
                            Name{"never_signalled", RXE_CHECK_SIGNAL},
                            Name{"stale_mapping", RXE_CHECK_MAPPING},
                            Name{"cq_overflow", RXE_CHECK_CQ},
                            Name{"path_mtu_exceeds_link", RXE_CHECK_MTU},
                            Name{"late_data", RXE_CHECK_LATE},
                            Name{"wide_numbers", RXE_CHECK_WIDE_NUMBERS},
                            Name{"relaxed_ordering", RXE_CHECK_REORDER_RELAXED}};

/// Those of Intel's E810. strict.md in the manual has the sources.
constexpr rxe_limits nic_limits{.wr = 8127, .sge = 6, .inline_bytes = 101, .rd_atomic = 8};

} // namespace

std::vector<Rule> Plan::rules() const {
    if (faults.size() > RXE_LAB_MAX_RULES) {
        detail::fail(detail::invalid_argument(), "there can be {} rules, not {}", RXE_LAB_MAX_RULES,
                     faults.size());
    }
    std::vector<Rule> parsed;
    std::ranges::transform(faults, std::back_inserter(parsed), parse_rule);
    return parsed;
}

rxe_plan Plan::for_driver(const std::vector<Rule>& rules) const {
    rxe_plan plan{};
    plan.seed = seed;
    plan.flags = all ? RXE_PLAN_ALL : 0;
    plan.pid = static_cast<pid_t>(pid);
    plan.uid = launch.user ? launch.user->uid : geteuid();
    plan.lateness = static_cast<std::uint32_t>(lateness);
    plan.limits = limits ? nic_limits : rxe_limits{};
    plan.checks = (strict ? RXE_CHECK_REORDER_ALL - 1 : 0) | (reorder ? RXE_CHECK_REORDER_ALL : 0);
    for (const std::string& kind : ignored) {
        plan.checks &=
            ~static_cast<std::uint32_t>(value_of(checks, kind, "check to ignore, named"));
    }
    for (const Rule& rule : rules) {
        std::span(plan.rules)[plan.rule_count++] = rule.is;
    }
    return plan;
}

std::string Plan::options_to_replay() const {
    std::string options = fmt::format("{}{}{}{}", all ? " --all" : "", strict ? " --strict" : "",
                                      reorder ? " --reorder" : "", limits ? " --limits" : "");
    for (const std::string& kind : ignored) {
        options += " --ignore " + program::shell_word(kind);
    }
    return options + (lateness == usual_lateness ? "" : fmt::format(" --lateness {}", lateness)) +
           (seed == 1 ? "" : fmt::format(" --seed {}", seed));
}

void describe_plan(CLI::App& command, Plan& to) {
    command.add_option("--fault", to.faults, "Such as error,op=write,nth=3; repeat it for more")
        ->type_name("RULE")
        ->allow_extra_args(false);
    command.add_option("--seed", to.seed, "The same seed and requests give the same faults")
        ->capture_default_str();
    command.add_flag("--all", to.all, "Every QP of this machine, the kernel's too");
    auto* strict = command.add_flag("--strict", to.strict,
                                    "Be as unhelpful as hardware may be, and report mistakes");
    command.add_flag("--reorder", to.reorder, "Place any WRITE out of order")->needs(strict);
    command.add_option("--ignore", to.ignored, "Leave out one check; repeat it for more")
        ->type_name("KIND")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->needs(strict);
    command.add_option("--lateness", to.lateness, "How late data is, in microseconds of running")
        ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1'000'000}).description(""))
        ->capture_default_str()
        ->needs(strict);
    command.add_flag("--limits", to.limits, "Report and enforce the smaller limits of a NIC");
}

} // namespace rflush::lab
