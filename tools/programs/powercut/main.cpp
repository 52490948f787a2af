// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "cut.hpp"
#include "explore.hpp"
#include "updates.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/fail.hpp>

#include <CLI/CLI.hpp>

namespace {

using namespace rflush;
using namespace rflush::powercut;
using program::Exit;

struct Arguments {
    std::string device;
    std::uint64_t limit = std::uint64_t{64} << 20;
    std::string lose;
    bool kill = false;
    Exploration plan;
    Exit (*action)(const Watch&, Arguments&) = nullptr;

    [[nodiscard]] Loss loss() const { return lose == "some" ? Loss(plan.seed) : std::nullopt; }
};

Exit start_watching(const Watch& watch, Arguments& given) {
    watch.start(given.limit);
    const std::uint64_t regions = watch.list().regions.size();
    program::report(fmt::format("watching {}: {} so far, and up to {} bytes of log", watch.device(),
                                count_of(regions, "persistent region"), given.limit),
                    {{"event", "watching"}, {"regions", regions}, {"limit", given.limit}});
    return Exit::ok;
}

Exit stop_watching(const Watch& watch, Arguments& /*given*/) {
    watch.stop();
    return Exit::ok;
}

Exit report_risks(const Watch& watch, Arguments& /*given*/) {
    const Listing listing = watch.list();
    const rxe_watch_command status = watch.status();
    const std::vector<Update> updates = updates_at_risk(listing);
    print(updates, "at risk");
    print_evictions(status);
    program::report(status.updated == 0
                        ? "nothing is at risk: no persistent memory has been updated"
                        : fmt::format("{} of the {} bytes that were updated are at risk",
                                      bytes_in(updates), status.updated),
                    {{"event", "summary"},
                     {"updates", std::uint64_t{updates.size()}},
                     {"bytes", bytes_in(updates)},
                     {"updated", std::uint64_t{status.updated}},
                     {"regions", std::uint64_t{listing.regions.size()}},
                     {"used", std::uint64_t{status.used}},
                     {"limit", std::uint64_t{status.limit}}});
    return updates.empty() ? Exit::ok : Exit::mismatch;
}

Exit cut_power(const Watch& watch, Arguments& given) {
    program::stop_on_signals(true); // half a cut would leave a state that the model does not allow
    Cut cut(watch, given.kill);
    cut.lose(given.loss());
    cut.finish();
    const std::vector<Update> lost = updates_lost(cut.listing());
    const std::uint64_t at_risk = bytes_in(updates_at_risk(cut.listing()));
    print(lost, "lost", 20);
    print_unreachable(cut.listing());
    print_evictions(cut.status());
    program::report(fmt::format("cut {}: lost {} of {} bytes at risk, and killed {}",
                                watch.device(), bytes_in(lost), at_risk,
                                count_of(cut.killed(), "owner")),
                    {{"event", "cut"},
                     {"bytes_lost", bytes_in(lost)},
                     {"bytes_at_risk", at_risk},
                     {"killed", std::uint64_t{cut.killed()}}});
    return Exit::ok;
}

Exit explore_cuts(const Watch& watch, Arguments& given) {
    if (!given.lose.empty()) {
        given.plan.loss = given.loss();
    }
    return explore(watch, given.plan, program::stop_on_signals(true)) ? Exit::ok : Exit::mismatch;
}

void describe_loss(CLI::App& command, Arguments& to, bool required) {
    command.add_option("--lose", to.lose, "All that is at risk, or some of it, by the seed")
        ->check(CLI::IsMember({"all", "some"}))
        ->required(required);
    command.add_option("--seed", to.plan.seed, "The same seed and traffic give the same result")
        ->capture_default_str();
}

void describe_exploration(CLI::App& command, Exploration& to) {
    command.add_option("--run", to.run, "The workload, a shell command; it starts its server")
        ->required();
    command.add_option("--check", to.check, "After each cut: exits with 0 if recovery is right")
        ->required();
    program::describe_search(command, to, "60");
    command.add_option("--states", to.states, "At most this many at each point")
        ->check(CLI::Range(std::uint64_t{1}, std::uint64_t{10'000}).description(""))
        ->capture_default_str();
    command
        .add_option("--settle", to.settle,
                    "Milliseconds in which the client can note what was acknowledged")
        ->check(CLI::Range(std::uint64_t{0}, std::uint64_t{60'000}).description(""))
        ->capture_default_str();
}

void describe(CLI::App& app, Arguments& to) {
    app.description("Finds missing FLUSHes, with power cuts that lose what was not flushed.\n"
                    "cut and explore destroy data on purpose. Run it as root, in a test machine.");
    app.require_subcommand(1);
    const auto add = [&](const char* name, const char* help, decltype(to.action) action) -> auto& {
        CLI::App* command = app.add_subcommand(name, help);
        command->add_option("device", to.device, "The responder's RDMA device, such as rxe0")
            ->required();
        return *command->callback([&to, action] { to.action = action; });
    };
    program::add_size(add("watch", "Start to track updates of persistent memory", start_watching),
                      "--limit", to.limit, "The kernel memory that this may take [64M]");
    add("stop", "End that, and forget what is at risk", stop_watching);
    add("report", "List the updates that are at risk; exit with 6 if there are any", report_risks);
    CLI::App& cut = add("cut", "Silence all connections, and lose what is at risk", cut_power);
    describe_loss(cut, to, true);
    cut.add_flag("--kill", to.kill, "Kill the owners of the device's persistent regions");
    CLI::App& exploration =
        add("explore", "Repeat a workload, with a cut at each point in turn", explore_cuts);
    describe_exploration(exploration, to.plan);
    describe_loss(exploration, to, false);
}

} // namespace

int main(int argc, char** argv) {
    Arguments arguments;
    return program::main(
        argc, argv, [&](CLI::App& app) { describe(app, arguments); },
        [&] { return arguments.action(Watch(arguments.device), arguments); });
}
