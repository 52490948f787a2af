// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "program.hpp"

#include <rflush/error.hpp>
#include <rflush/system.hpp>

#include <CLI/CLI.hpp>
#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>
#include <nlohmann/json.hpp>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

namespace rflush::program {
namespace {

bool json = false;

Exit exit_for(std::error_code code) {
    if (code.category() != error_category()) {
        return code == std::errc::invalid_argument ? Exit::usage : Exit::failure;
    }
    switch (static_cast<Errc>(code.value())) {
    case Errc::no_device:
    case Errc::bad_address:
    case Errc::refused:
    case Errc::timed_out:
    case Errc::peer_lost:
    case Errc::protocol:
        return Exit::unreachable;
    case Errc::not_persistent:
    case Errc::unsupported:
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
        return Exit::not_ours;
    case Errc::remote_failure:
        break;
    }
    return Exit::failure;
}

std::string to_json(const std::vector<Field>& fields) {
    nlohmann::ordered_json object;
    for (const Field& field : fields) {
        std::visit([&](const auto& value) { object[field.name] = value; }, field.value);
    }
    return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int complain(const std::string& message, const std::string& cause, Exit code) {
    std::cerr << (json ? to_json({{"error", message}, {"cause", cause}})
                       : program_invocation_short_name + (": " + message)) +
                     '\n';
    return static_cast<int>(code);
}

CLI::Option* as_size(CLI::Option* option) {
    return option->transform(CLI::AsSizeValue(false).description(""))->type_name("SIZE");
}

// A connection takes two descriptors, and the soft limit is usually 1024.
void allow_all_descriptors() {
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

} // namespace

void report(const std::string& text, const std::vector<Field>& fields) {
    detail::write_fully(STDOUT_FILENO, as_bytes((json ? to_json(fields) : text) + '\n'),
                        "the output");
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

std::stop_token stop_on_signals() {
    sigset_t signals{};
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    const std::stop_source source;
    std::thread([signals, source] {
        int number = 0;
        sigwait(&signals, &number);
        source.request_stop();
    }).detach();
    return source.get_token();
}

int main(int argc, char** argv, const std::function<void(CLI::App&)>& describe,
         const std::function<Exit()>& run) {
    CLI::App app("", program_invocation_short_name);
    try {
        app.fallthrough();
        describe(app);
        app.add_flag("--json", json, "Print one JSON object a line");
        app.set_version_flag("--version", RFLUSH_VERSION);
        app.parse(argc, argv);
        allow_all_descriptors();
        return static_cast<int>(run());
    } catch (const CLI::Success& done) {
        return app.exit(done);
    } catch (const CLI::ParseError& problem) {
        return complain(problem.what() + std::string("; see --help"), "usage", Exit::usage);
    } catch (const Error& problem) {
        return complain(problem.what(), problem.code().message(), exit_for(problem.code()));
    } catch (const std::exception& problem) {
        return complain(problem.what(), "failure", Exit::failure);
    }
}

} // namespace rflush::program
