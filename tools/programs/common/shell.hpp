// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <string_view>

/// For the commands that the programs print.
namespace rflush::program {

/// Whether it is not empty, and has only letters, digits and this punctuation.
bool is_plain(const std::string& text, std::string_view punctuation);

/// As one word of a command, whatever it contains.
std::string shell_word(const std::string& text);

} // namespace rflush::program
