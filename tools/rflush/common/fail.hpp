// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/error.hpp>

#include <fmt/core.h>

#include <optional>

namespace rflush::detail {

// These two are kept out of line, so that a check which passes costs only its comparison.
template <class... Args>
[[gnu::cold, gnu::noinline]] Error error(std::error_code code, fmt::format_string<Args...> format,
                                         Args&&... args) {
    return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void
fail(std::error_code code, fmt::format_string<Args...> format, Args&&... args) {
    throw error(code, format, std::forward<Args>(args)...);
}

/// The Error that the action throws, if any.
template <class Action>
std::optional<Error> problem_of(Action action) {
    try {
        action();
        return std::nullopt;
    } catch (const Error& problem) {
        return problem;
    }
}

inline std::error_code invalid_argument() noexcept {
    return std::make_error_code(std::errc::invalid_argument);
}

} // namespace rflush::detail
