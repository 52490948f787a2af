// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "causes.hpp"
#include "explore.hpp"
#include "incident.hpp"
#include "run.hpp"
#include "session.hpp"

#include <rflush/common/fail.hpp>

#include <CLI/CLI.hpp>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <set>
#include <thread>

namespace {

using namespace rflush;
using namespace rflush::lab;
using namespace std::chrono_literals;
using program::count_of;
using program::Exit;

struct Arguments {
    Plan plan;
    program::Search search;
    program::Words misplaced;
    std::string device;
    std::string code;
    std::string log;
    std::uint64_t wait = 0;
    bool follow = false;
    bool keeps_going = false;
    int status = 0; ///< of the command
    Exit (*action)(Arguments&) = nullptr;
};

std::chrono::nanoseconds age_of(const Incident& incident) {
    return std::chrono::system_clock::now().time_since_epoch() -
           std::chrono::nanoseconds(incident.time);
}

void print(const Incident& incident, std::set<unsigned int>& advised) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(age_of(incident)).count();
    std::string note = incident.count > 1 ? fmt::format("{} times", incident.count) : "";
    if (seconds > 0) {
        note += fmt::format("{}{} s ago", note.empty() ? "" : ", last ", seconds);
    }
    program::report(incident.text() + (note.empty() ? "" : " [" + note + "]") +
                        (advised.insert(incident.facts.cause).second ? incident.advice() : ""),
                    incident.fields());
}

/// A flood shows as one line a second.
void follow(Records& records, const std::string& device, std::set<unsigned int>& advised) {
    const std::stop_token stop = program::stop_on_signals();
    std::map<std::uint64_t, Incident> repeats;
    for (unsigned int round = 1; !stop.stop_requested(); ++round) {
        std::this_thread::sleep_for(50ms);
        for (const Incident& incident : records.news()) {
            if (!device.empty() && incident.device != device) {
                continue;
            }
            if (incident.count == 1) {
                print(incident, advised);
            } else {
                repeats.insert_or_assign(incident.first_serial, incident);
            }
        }
        if (round % 20 == 0 || stop.stop_requested() || records.has_ended()) {
            for (const auto& [serial, incident] : std::exchange(repeats, {})) {
                print(incident, advised);
            }
        }
        if (records.has_ended()) {
            detail::fail(Errc::no_device, "the driver has been unloaded");
        }
    }
}

Exit tell_why(Arguments& given) {
    Records records;
    if (!given.device.empty() &&
        !std::filesystem::exists("/sys/class/infiniband/" + given.device)) {
        detail::fail(Errc::no_device, "there is no device {}; 'rdma link' lists them",
                     given.device);
    }
    std::set<unsigned int> advised;
    for (const Incident& incident : records.news()) {
        if (given.device.empty() || incident.device == given.device) {
            print(incident, advised);
        }
    }
    if (given.follow) {
        follow(records, given.device, advised);
    } else if (advised.empty() && !program::wants_json()) {
        program::notice(geteuid() == 0 ? "no incident is on record"
                                       : "no incident of yours is on record; root sees all users'");
    }
    return Exit::ok;
}

Exit explain_code(Arguments& given) {
    const bool lists = given.code.empty();
    for (const Cause& cause : lists ? causes() : std::span(&find_cause(given.code), 1)) {
        program::report(fmt::format("{:#x} {}: {}{}{}", cause.code, cause.name, cause.summary,
                                    lists || cause.advice.empty() ? "" : "\n    check: ",
                                    lists ? "" : cause.advice),
                        {{"cause", std::string(cause.name)},
                         {"code", std::uint64_t{cause.code}},
                         {"text", std::string(cause.summary)},
                         {"advice", std::string(cause.advice)}});
    }
    return Exit::ok;
}

void require_command(const Arguments& given) {
    if (!given.misplaced.empty() || given.plan.command.empty()) {
        detail::fail(detail::invalid_argument(),
                     "{}put the command after --, as in: rxe-lab run --strict -- ./test",
                     given.misplaced.empty()
                         ? ""
                         : fmt::format("'{}' is no option; ", given.misplaced.front()));
    }
}

Exit run_command(Arguments& given) {
    require_command(given);
    given.status = run(given.plan, given.log);
    return Exit::ok;
}

Exit explore_faults(Arguments& given) {
    require_command(given);
    given.search.seed = given.plan.seed;
    return explore(given.plan, given.search, given.keeps_going) ? Exit::ok : Exit::mismatch;
}

Exit release_requests(Arguments& given) {
    const detail::Deadline deadline{std::chrono::seconds(given.wait)};
    std::uint64_t held = 0;
    while ((held = release_holds()) == 0 && deadline.left() > 0) {
        std::this_thread::sleep_for(20ms);
    }
    if (held == 0 && given.wait != 0) {
        detail::fail(std::make_error_code(std::errc::timed_out), "no request was held within {} s",
                     given.wait);
    }
    program::report("released " + count_of(held, "request"),
                    {{"event", "released"}, {"count", held}});
    return Exit::ok;
}

void describe(CLI::App& app, Arguments& to) {
    app.description("Says why an RDMA request has failed, and tests a program with faults and "
                    "strict checks.\nA command comes last: rxe-lab run --strict -- ./test");
    app.require_subcommand(1);
    const auto add = [&](const char* name, const char* help, decltype(to.action) action) -> auto& {
        return *app.add_subcommand(name, help)->callback([&to, action] { to.action = action; });
    };
    const auto add_runner = [&](const char* name, const char* help,
                                decltype(to.action) action) -> auto& {
        CLI::App& command = add(name, help, action);
        describe_plan(command, to.plan);
        command.add_option("command", to.misplaced, "After --, the command and its arguments");
        return command;
    };

    CLI::App& why = add("why", "List recent failures and dropped packets, with causes", tell_why);
    why.add_option("device", to.device, "Only this device's, such as rxe0");
    why.add_flag("-f,--follow", to.follow, "Go on, and print each new one");
    add("explain", "Say what a completion's vendor_err means", explain_code)
        .add_option("code", to.code, "A code or a cause's name; without one, list them all");

    CLI::App& running = add_runner("run", "Run a command with faults or checks", run_command);
    program::add_path(running, "--log", to.log, "Write the incidents to this file");
    running.add_option("--pid", to.plan.pid, "Apply all to this process, while the command runs")
        ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{INT32_MAX}).description(""));

    CLI::App& exploring = add_runner(
        "explore", "Repeat a command, with a fault at each point in turn", explore_faults);
    exploring.add_option("--check", to.search.check,
                         "A shell command for after each run: exits with 0 if all is right");
    program::describe_search(exploring, to.search, "15 and five clean runs");
    exploring.add_flag("--keep-going", to.keeps_going, "Do not stop at the first finding");

    add("release", "Let the requests go on that a 'hold' has stopped", release_requests)
        .add_option("--wait", to.wait, "Wait this many seconds for one to be held")
        ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{1'000'000}).description(""));
}

} // namespace

int main(int argc, char** argv) {
    Arguments arguments;
    arguments.plan.launch = program::launch_as_caller();
    // The option parser never sees the command, whose words it would take for lists or options.
    const std::span words(argv, static_cast<std::size_t>(argc));
    const auto own_end = std::ranges::find(words, std::string_view("--"));
    arguments.plan.command.assign(std::min(own_end + 1, words.end()), words.end());
    const int code = program::main(
        static_cast<int>(own_end - words.begin()), argv,
        [&](CLI::App& app) { describe(app, arguments); },
        [&] { return arguments.action(arguments); });
    return code != 0 ? code : arguments.status;
}
