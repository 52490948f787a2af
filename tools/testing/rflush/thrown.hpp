// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// For the library's tests, on the host and in guests.
#pragma once

#include <rflush/error.hpp>

#include <functional>

namespace thrown {

/// The Error that `action` throws; if it returns, one with no code and no message.
inline rflush::Error error_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const rflush::Error& problem) {
        return problem;
    }
    return {{}, ""};
}

inline std::error_code code_of(const std::function<void()>& action) {
    return error_of(action).code();
}

inline std::string message_of(const std::function<void()>& action) {
    return error_of(action).what();
}

} // namespace thrown
