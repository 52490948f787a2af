// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "program.hpp"

#include "number.hpp"

#include <rflush/common/system.hpp>
#include <rflush/error.hpp>

#include <CLI/CLI.hpp>
#if __has_include(<CLI/impl/App_inl.hpp>) // Debian 12's CLI11 is all inline
#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>
#endif
#include <fcntl.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <mutex>

namespace rflush::program {
namespace {

bool json = false;

std::string to_json(const std::vector<Field>& fields) {
    nlohmann::ordered_json object;
    for (const Field& field : fields) {
        std::visit([&](const auto& value) { object[field.name] = value; }, field.value);
    }
    return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void write_aside(const std::string& text, const std::vector<Field>& fields) {
    std::cerr << (json ? to_json(fields) : program_invocation_short_name + (": " + text)) + '\n';
}

int end_with(const std::string& message, const std::string& cause, Exit code) {
    complain(message, cause);
    return static_cast<int>(code);
}

/// Rewrites the option's text as plain decimal, before CLI11 takes 010 for eight.
CLI::Option* read_with(CLI::Option* option, std::optional<std::uint64_t> (*parse)(std::string_view),
                       const char* wanted) {
    const auto rewrite = [=](std::string& text) {
        const auto value = parse(text);
        if (!value) {
            return fmt::format("'{}' is not {}", text, wanted);
        }
        text = std::to_string(*value);
        return std::string();
    };
    return option->transform(CLI::Validator(rewrite, ""));
}

CLI::Option* as_size(CLI::Option* option) {
    return read_with(option, parse_size, "a whole number of bytes, such as 4096, 4K or 1.5M")
        ->type_name("SIZE");
}

CLI::Option* as_path(CLI::Option* option) {
    const auto check = [](const std::string& path) {
        return path.empty() ? "the path is empty"
               : path.starts_with('-')
                   ? fmt::format("'{0}' looks like an option; write './{0}' for a file", path)
                   : "";
    };
    return option->check(CLI::Validator(check, ""))->type_name("PATH");
}

void read_counts_as_decimal(CLI::App& app) {
    for (CLI::Option* option : app.get_options()) {
        if (option->get_expected_max() > 0 && option->get_type_name().starts_with("UINT")) {
            read_with(option, parse_count, "a whole number");
        }
    }
    for (CLI::App* command : app.get_subcommands(nullptr)) {
        read_counts_as_decimal(*command);
    }
}

// Otherwise the next file to be opened gets the number, and with it all that is printed. These are
// open the wrong way round, so that using one still fails.
void reserve_standard_descriptors() {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (fcntl(fd, F_GETFD) < 0) {
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
}

bool write_at_once(const std::string& text, const std::vector<Field>& fields) {
    const std::string line = line_of(text, fields);
    pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
    return poll(&output, 1, 0) == 1 && output.revents == POLLOUT &&
           write(STDOUT_FILENO, line.data(), line.size()) > 0;
}

// A connection takes two descriptors, and the soft limit is usually 1024.
void allow_all_descriptors() {
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

} // namespace

Exit exit_for(std::error_code code) {
    if (code.category() != error_category()) {
        return code == std::errc::invalid_argument ? Exit::usage : Exit::failure;
    }
    switch (static_cast<Errc>(code.value())) {
    case Errc::no_device:
    case Errc::bad_address:
    case Errc::refused:
    case Errc::denied:
    case Errc::timed_out:
    case Errc::peer_lost:
    case Errc::protocol:
    case Errc::no_coordinator:
        return Exit::unreachable;
    case Errc::not_persistent:
    case Errc::unsupported:
    case Errc::read_only:
        return Exit::no_guarantee;
    case Errc::out_of_range:
    case Errc::memlock:
    case Errc::log_full:
        return Exit::no_room;
    case Errc::damaged:
    case Errc::diverged:
        return Exit::mismatch;
    case Errc::stale_writer:
    case Errc::foreign_region:
    case Errc::newer_version:
    case Errc::no_log:
    case Errc::in_use:
        return Exit::not_ours;
    case Errc::remote_failure:
        break;
    }
    return Exit::failure;
}

std::string line_of(const std::string& text, const std::vector<Field>& fields) {
    return (json ? to_json(fields) : text) + '\n';
}

void report(const std::string& text, const std::vector<Field>& fields) {
    detail::write_fully(STDOUT_FILENO, as_bytes(line_of(text, fields)), "the output");
}

void report_or_drop(const std::string& text, const std::vector<Field>& fields) {
    static std::mutex printing;
    static std::uint64_t dropped = 0;
    const std::scoped_lock lock(printing);
    std::signal(SIGPIPE, SIG_IGN);
    if (dropped != 0 &&
        write_at_once(fmt::format("dropped {} lines that the output did not take", dropped),
                      {{"event", "dropped"}, {"lines", dropped}})) {
        dropped = 0;
    }
    if (!write_at_once(text, fields)) {
        ++dropped;
    }
}

void complain(const std::string& message, const std::string& cause) {
    write_aside(message, {{"error", message}, {"cause", cause}});
}

void notice(const std::string& text) {
    write_aside(text, {{"notice", text}});
}

bool wants_json() noexcept {
    return json;
}

CLI::Option* add_size(CLI::App& app, const std::string& name, std::uint64_t& size,
                      const std::string& help) {
    return as_size(app.add_option(name, size, help));
}

CLI::Option* add_sizes(CLI::App& app, const std::string& name, std::vector<std::uint64_t>& sizes,
                       const std::string& help) {
    return as_size(app.add_option(name, sizes, help)->delimiter(','));
}

CLI::Option* add_path(CLI::App& app, const std::string& name, std::string& path,
                      const std::string& help) {
    return as_path(app.add_option(name, path, help));
}

CLI::Option* add_key_file(CLI::App& app, Key& key, const std::string& help) {
    const auto read = [&key](const std::string& path) { key = Key::from_file(path); };
    return as_path(app.add_option_function<std::string>("--key-file", read, help));
}

CLI::Option* add_allow(CLI::App& app, std::vector<std::string>& allow) {
    return app
        .add_option("--allow", allow,
                    "Admit clients from this address, prefix or host, or 'any'; repeat it for more")
        ->type_name("PREFIX")
        ->allow_extra_args(false);
}

std::pair<std::string, std::string> describe_admission(const ServerOptions& options,
                                                       bool is_scratch) {
    std::string listed;
    for (const std::string& entry : options.allow) {
        listed += (listed.empty() ? "" : ", ") + entry;
    }
    if (options.key) {
        return {listed.empty() ? "admits clients with the key"
                               : "admits clients with the key, from this machine and " + listed,
                listed.empty() ? "key" : "key and allow"};
    }
    if (!listed.empty()) {
        return {"admits clients from this machine and " + listed, "allow"};
    }
    if (is_scratch) {
        return {"open to all, since it is scratch RAM", "any"};
    }
    return {"admits only clients on this machine (--allow or --key-file admits others)", "local"};
}

int main(int argc, char** argv, const std::function<void(CLI::App&)>& describe,
         const std::function<Exit()>& run) {
    reserve_standard_descriptors();
    std::signal(SIGXFSZ, SIG_IGN); // so that `ulimit -f` gives an error, and the clean-up runs
    CLI::App app("", program_invocation_short_name);
    try {
        app.fallthrough();
        describe(app);
        read_counts_as_decimal(app);
        app.add_flag("--json", json, "Print one JSON object a line");
        app.set_version_flag("--version", RFLUSH_VERSION);
        app.parse(argc, argv);
        allow_all_descriptors();
        return static_cast<int>(run());
    } catch (const CLI::Success& done) {
        return app.exit(done);
    } catch (const CLI::ParseError& problem) {
        return end_with(problem.what() + std::string("; see --help"), "usage", Exit::usage);
    } catch (const Error& problem) {
        return end_with(problem.what(), problem.code().message(), exit_for(problem.code()));
    } catch (const std::exception& problem) {
        return end_with(problem.what(), "failure", Exit::failure);
    }
}

} // namespace rflush::program
