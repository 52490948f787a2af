// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "explorer.hpp"

#include <programs/common/shell.hpp>
#include <rflush/common/fail.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <numeric>
#include <random>

namespace rflush::program {
namespace {

constexpr std::uint64_t usual_timeout = 60;

} // namespace

void describe_search(CLI::App& command, Search& to, const std::string& default_timeout) {
    const auto up_to = [](std::uint64_t most) {
        return CLI::Range(std::uint64_t{1}, most).description("");
    };
    command.add_option("--reset", to.reset, "A shell command to run before each run");
    auto* sample = command.add_option("--sample", to.sample, "Only this many points, by the seed")
                       ->check(up_to(UINT32_MAX));
    command.add_option("--point", to.point, "Only this point")
        ->check(up_to(UINT64_MAX))
        ->excludes(sample);
    command
        .add_option("--timeout", to.timeout, "Seconds for each command [" + default_timeout + "]")
        ->check(up_to(1'000'000));
}

std::string options_to_replay(const Search& search) {
    return (search.check.empty() ? "" : " --check " + shell_word(search.check)) +
           (search.reset.empty() ? "" : " --reset " + shell_word(search.reset)) +
           (search.timeout == 0 ? "" : fmt::format(" --timeout {}", search.timeout));
}

Explorer::Explorer(const Search& search, Launch launch, std::stop_token stop)
    : search_(search), launch_(std::move(launch)), stop_(std::move(stop)),
      timeout_(search.timeout != 0 ? search.timeout : usual_timeout) {}

void Explorer::set_default_timeout(std::uint64_t seconds) noexcept {
    timeout_ = search_.timeout != 0 ? search_.timeout : seconds;
}

std::vector<std::uint64_t> Explorer::choose_points(std::uint64_t count) const {
    std::vector<std::uint64_t> all(count);
    std::iota(all.begin(), all.end(), 1);
    std::vector<std::uint64_t> chosen;
    std::ranges::sample(
        all, std::back_inserter(chosen),
        static_cast<std::ptrdiff_t>(search_.sample != 0 ? std::min(search_.sample, count) : count),
        std::mt19937_64(search_.seed));
    return chosen;
}

std::optional<int> Explorer::await(Command& command, const std::function<bool()>& enough) const {
    const detail::Deadline deadline{std::chrono::seconds(timeout_)};
    std::optional<int> status;
    while (!(status = command.wait(std::chrono::milliseconds(2))) && !(enough && enough()) &&
           deadline.left() > 0) {
        if (stop_.stop_requested()) {
            detail::fail(std::make_error_code(std::errc::interrupted), "interrupted");
        }
    }
    return status;
}

std::string Explorer::describe_end(std::optional<int> status) const {
    return status ? fmt::format("ended with status {}", *status)
                  : fmt::format("did not end within {} s (--timeout)", timeout_);
}

void Explorer::require_success(const Ending& ending, std::string_view what,
                               std::string_view when) const {
    if (ending.status != 0) {
        detail::fail(std::make_error_code(std::errc::io_error), "{} {}, {}; its output:\n{}", what,
                     describe_end(ending.status), when, ending.output);
    }
}

std::unique_ptr<Command> Explorer::reset(std::string_view when) const {
    if (search_.reset.empty()) {
        return nullptr;
    }
    auto command = std::make_unique<Command>(in_shell(search_.reset), launch_);
    const std::optional<int> status = await(*command);
    require_success({status, command->output()}, "the --reset command", when);
    return command;
}

Ending Explorer::check(const Words& variables) const {
    if (search_.check.empty()) {
        return {0, ""};
    }
    Launch launch = launch_;
    launch.variables.insert(launch.variables.end(), variables.begin(), variables.end());
    Command command(in_shell(search_.check), launch);
    const std::optional<int> status = await(command);
    return {status, command.output()};
}

std::string count_of(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

} // namespace rflush::program
