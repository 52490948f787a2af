// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "command.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

namespace CLI {
class App;
} // namespace CLI

/// An explorer repeats a workload, disturbs it at each of its points in turn, and then runs a
/// check.
namespace rflush::program {

struct Search {
    std::string check;
    std::string reset;
    std::uint64_t sample = 0; ///< how many points; 0: all
    std::uint64_t seed = 1;
    std::uint64_t point = 0;   ///< only this one; 0: all
    std::uint64_t timeout = 0; ///< of each command, in seconds; 0: the program's default
};

/// Adds --reset, --sample, --point and --timeout. Each program describes --check and --seed itself.
void describe_search(CLI::App& command, Search& to, const std::string& default_timeout);
/// --check, --reset and --timeout as they were given, each after a space.
std::string options_to_replay(const Search& search);

/// How a command has ended.
struct Ending {
    std::optional<int> status; ///< nothing if it did not
    std::string output;
};

class Explorer {
public:
    Explorer(const Search& search, Launch launch, std::stop_token stop);

    /// For each command from now on, unless the search has a time-out of its own.
    void set_default_timeout(std::uint64_t seconds) noexcept;

    /// Of the points from 1 to `count`, those that the search asks for, in order.
    [[nodiscard]] std::vector<std::uint64_t> choose_points(std::uint64_t count) const;

    /// The command's status; nothing once its time is up, or as soon as `enough` says so.
    std::optional<int> await(Command& command, const std::function<bool()>& enough = {}) const;
    [[nodiscard]] std::string describe_end(std::optional<int> status) const;
    /// Throws unless it has ended with 0. `what` names the command, and `when` the moment.
    void require_success(const Ending& ending, std::string_view what, std::string_view when) const;

    /// Runs --reset, if there is one. What that leaves in the background lives with the result.
    [[nodiscard]] std::unique_ptr<Command> reset(std::string_view when) const;
    /// Runs --check, with these variables. Without one, it has succeeded.
    [[nodiscard]] Ending check(const Words& variables = {}) const;

private:
    const Search& search_;
    Launch launch_;
    std::stop_token stop_;
    std::uint64_t timeout_;
};

/// "1 cut", "2 cuts".
std::string count_of(std::uint64_t count, std::string_view noun);

} // namespace rflush::program
