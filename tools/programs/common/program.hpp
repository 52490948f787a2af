// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/server.hpp>

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <system_error>
#include <variant>
#include <vector>

namespace CLI {
class App;
class Option;
} // namespace CLI

/// What all the programs share: options, output and exit codes.
namespace rflush::program {

enum class Exit : std::uint8_t {
    ok,
    failure,
    usage,
    unreachable,
    no_guarantee,
    no_room,
    mismatch,
    not_ours,
};

Exit exit_for(std::error_code code);

struct Field {
    std::string name;
    std::variant<std::string, std::uint64_t, double, bool> value;
};

/// The text, or with --json an object of the fields; and a newline.
std::string line_of(const std::string& text, const std::vector<Field>& fields);
/// Prints one line at once.
void report(const std::string& text, const std::vector<Field>& fields);
/// For a server, whose clients matter more than its output: drops a line that cannot be written at
/// once, and later says how many it dropped.
void report_or_drop(const std::string& text, const std::vector<Field>& fields);
/// Prints an error's line on the standard error.
void complain(const std::string& message, const std::string& cause);
/// Prints a line that is no error on the standard error.
void notice(const std::string& text);
bool wants_json() noexcept;

/// An option that takes 4096, 4K, 4KiB or 1.5M.
CLI::Option* add_size(CLI::App& app, const std::string& name, std::uint64_t& size,
                      const std::string& help);
CLI::Option* add_sizes(CLI::App& app, const std::string& name, std::vector<std::uint64_t>& sizes,
                       const std::string& help);

/// An option that takes a path. An empty one, as from an unset variable, is refused, and so is one
/// that looks like the next option.
CLI::Option* add_path(CLI::App& app, const std::string& name, std::string& path,
                      const std::string& help);
/// --key-file, which is read at once.
CLI::Option* add_key_file(CLI::App& app, Key& key, const std::string& help);
/// --allow, for a server.
CLI::Option* add_allow(CLI::App& app, std::vector<std::string>& allow);
/// Says whom a server admits: the first for people, the second for --json.
std::pair<std::string, std::string> describe_admission(const ServerOptions& options,
                                                       bool is_scratch);

/// SIGINT and SIGTERM request this stop from now on. Call it before starting a thread.
/// With `from_terminal` so do SIGQUIT and, unless it is ignored, SIGHUP.
std::stop_token stop_on_signals(bool from_terminal = false);

/// From now on SIGINT, SIGTERM and SIGHUP call `tidy` on another thread, print what it returns as
/// the error, and end the program. So `tidy` must own what it uses. Call it once.
void on_interrupt(std::function<std::string()> tidy);
/// Does not return if one of those signals has come. Call it before a step that `tidy` would miss.
void yield_to_interrupt();

/// Lets `describe` add options, parses them, and calls `run`. An error becomes one line and a code.
int main(int argc, char** argv, const std::function<void(CLI::App&)>& describe,
         const std::function<Exit()>& run);

} // namespace rflush::program
