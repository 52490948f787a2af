// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "run.hpp"

#include "journal.hpp"
#include "session.hpp"

#include <programs/explorer/explorer.hpp>
#include <rflush/common/fail.hpp>

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

namespace rflush::lab {
namespace {

using program::count_of;
using program::Exit;

/// Under sudo, the file is the caller's, and is opened with no rights but the caller's.
detail::Fd open_log(const std::string& path, const std::optional<program::User>& user) {
    if (user) {
        setfsgid(user->gid);
        setfsuid(user->uid);
    }
    const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    const int problem = errno;
    setfsuid(geteuid());
    setfsgid(getegid());
    errno = problem;
    return {fd, "open", path};
}

/// Text is told as it happens. JSON waits for the end, so that each incident is one line.
class Teller {
public:
    Teller(const std::string& log, const std::optional<program::User>& user)
        : log_(log.empty() ? detail::Fd() : open_log(log, user)) {}

    void tell_news(const std::vector<Incident>& news) {
        for (const Incident& incident : news) {
            if (!program::wants_json()) {
                const bool is_first = advised_.insert(incident.facts.cause).second;
                say(incident.text() + (is_first ? incident.advice() : ""), {});
            }
        }
    }

    void tell_totals(const std::vector<Incident>& incidents) const {
        for (const Incident& incident : incidents) {
            if (program::wants_json()) {
                say("", incident.fields());
            } else if (incident.count > 1) {
                say(fmt::format("{} times in all: {}", incident.count,
                                incident.is_finding()
                                    ? fmt::format("{} in pid {}",
                                                  rxe_cause_name(incident.facts.cause),
                                                  incident.pid)
                                    : incident.text()),
                    {});
            }
        }
    }

    /// A closed pipe must not end the command's rules, so an error is ignored.
    void say(const std::string& text, const std::vector<program::Field>& fields) const {
        const int usual = program::wants_json() ? STDOUT_FILENO : STDERR_FILENO;
        const std::string line = program::line_of("rxe-lab: " + text, fields);
        detail::problem_of([&] {
            detail::write_fully(log_.get() >= 0 ? log_.get() : usual, as_bytes(line), "the log");
        });
    }

private:
    detail::Fd log_;
    std::set<unsigned int> advised_;
};

sigset_t block_signals() {
    sigset_t signals{};
    for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}) {
        sigaddset(&signals, number);
    }
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    std::signal(SIGCHLD, SIG_DFL);
    std::signal(SIGPIPE, SIG_IGN);
    return signals;
}

/// Waits a moment, passes signals on, and reaps orphans. Gives the child's status once it has one.
std::optional<int> attend(pid_t child, const sigset_t& signals) {
    constexpr timespec moment{.tv_sec = 0, .tv_nsec = 20'000'000};
    // What the terminal sends reaches the child by itself.
    if (siginfo_t sent{}; sigtimedwait(&signals, &sent, &moment) > 0 && sent.si_signo != SIGCHLD &&
                          sent.si_code != SI_KERNEL) {
        kill(child, sent.si_signo);
    }
    int end = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &end, WNOHANG)) > 0;) {
        if (ended == child) {
            return program::shell_status(WIFEXITED(end),
                                         WIFEXITED(end) ? WEXITSTATUS(end) : WTERMSIG(end));
        }
    }
    return std::nullopt;
}

/// Returns whether each rule has fired that had to.
bool judge_rules(const std::vector<Rule>& rules, const rxe_progress& progress,
                 const Teller& teller) {
    bool all_fired = true;
    for (std::size_t i = 0; i < rules.size(); ++i) {
        const std::uint64_t seen = std::span(progress.seen)[i];
        if (std::span(progress.fired)[i] == 0 && !rules[i].has_chance) {
            all_fired = false;
            teller.say(fmt::format("the rule '{}' never fired: {} fitted it", rules[i].text,
                                   count_of(seen, rules[i].is.fault == RXE_FAULT_VERB ? "call"
                                                                                      : "request")),
                       {{"event", "unfired"}, {"rule", rules[i].text}, {"candidates", seen}});
        }
    }
    return all_fired;
}

} // namespace

int run(const Plan& plan, const std::string& log) {
    const std::vector<Rule> rules = plan.rules();
    const rxe_plan orders = plan.for_driver(rules);
    Journal journal;
    const Session session(orders);
    const std::uint32_t id = session.progress().session;
    Teller teller(log, plan.launch.user);
    const sigset_t signals = block_signals();
    const pid_t child = program::spawn(plan.command, plan.launch);

    std::optional<int> status;
    while (!status) {
        status = attend(child, signals);
        teller.tell_news(journal.update(id));
    }
    teller.tell_totals(journal.incidents());
    const rxe_progress progress = session.progress();
    const bool all_fired = judge_rules(rules, progress, teller);
    if (progress.findings != 0) {
        teller.say(journal.findings() != 0
                       ? "strict mode has " + count_of(journal.findings(), "finding")
                       : "strict mode has findings, which have gone with their device's record",
                   {{"event", "findings"}, {"count", journal.findings()}});
    } else if (plan.strict && progress.qps == 0) {
        teller.say("the command made no QP on an rxe-flush device, so nothing was checked",
                   {{"event", "unchecked"}});
    }
    if (*status != 0) {
        return *status;
    }
    return static_cast<int>(progress.findings != 0 ? Exit::mismatch
                            : all_fired            ? Exit::ok
                                                   : Exit::failure);
}

} // namespace rflush::lab
