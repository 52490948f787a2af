// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <vector>

namespace rflush {

/// An option for one address of a Server.
struct Setting {
    enum class Name : std::uint32_t { max_message = 1, benchmark_target = 2, read_only = 3 };

    Name name{};
    std::uint64_t value = 0;
};

/// Of two with one name, the later counts.
using Settings = std::vector<Setting>;

namespace setting {

/// For a Server: turn away clients whose ConnectOptions::max_message is above this. The default is
/// the protocol's limit, 1 MiB.
constexpr Setting max_message(std::uint64_t bytes) noexcept {
    return {Setting::Name::max_message, bytes};
}

/// For a Server: tell clients that the memory holds nothing of value, so rflush-bench may use it.
constexpr Setting benchmark_target(bool wanted = true) noexcept {
    return {Setting::Name::benchmark_target, wanted ? 1U : 0U};
}

/// For one address of a Server: its clients may read and exchange messages, and nothing more.
/// Pinned memory that is also offered for writing counts twice against the memlock limit.
constexpr Setting read_only(bool wanted = true) noexcept {
    return {Setting::Name::read_only, wanted ? 1U : 0U};
}

} // namespace setting
} // namespace rflush
