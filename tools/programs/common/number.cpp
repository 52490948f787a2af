// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "number.hpp"

#include <algorithm>
#include <charconv>
#include <string>

namespace rflush::program {
namespace {

std::optional<std::uint64_t> parse_digits(std::string_view text, int base = 10) {
    std::uint64_t value = 0;
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), value, base);
    return problem == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

/// The power of two that a unit stands for.
std::optional<unsigned int> parse_unit(std::string unit) {
    std::erase(unit, ' ');
    std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
    if (unit.empty() || unit == "b") {
        return 0;
    }
    const std::size_t prefix = std::string_view("kmgtpe").find(unit[0]);
    unit.erase(0, 1);
    if (prefix == std::string_view::npos ||
        (!unit.empty() && unit != "b" && unit != "i" && unit != "ib")) {
        return std::nullopt;
    }
    return 10 * (prefix + 1);
}

} // namespace

std::optional<std::uint64_t> parse_count(std::string_view text) {
    const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    return hexadecimal ? parse_digits(text.substr(2), 16) : parse_digits(text);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
    if (const auto count = parse_count(text)) {
        return count;
    }
    std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
    const auto shift = parse_unit(std::string(text.substr(digits.size())));
    std::size_t decimals = 0;
    if (const std::size_t point = digits.find('.'); point != std::string::npos) {
        digits.erase(point, 1);
        decimals = digits.size() - point;
    }
    const auto mantissa = parse_digits(digits);
    if (!mantissa || !shift) {
        return std::nullopt;
    }
    __uint128_t bytes = __uint128_t{*mantissa} << *shift;
    for (; decimals > 0 && bytes % 10 == 0; --decimals) {
        bytes /= 10;
    }
    if (decimals > 0 || bytes > UINT64_MAX) {
        return std::nullopt;
    }
    return static_cast<std::uint64_t>(bytes);
}

} // namespace rflush::program
