// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// Numbers on a command line. They are decimal, even after a 0, or hexadecimal after 0x.
namespace rflush::program {

std::optional<std::uint64_t> parse_count(std::string_view text);

/// A count, or a decimal number and a unit (K, KB or KiB, in powers of 1024), in whole bytes.
std::optional<std::uint64_t> parse_size(std::string_view text);

} // namespace rflush::program
