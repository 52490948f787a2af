// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "shell.hpp"

#include <algorithm>
#include <cctype>

namespace rflush::program {

bool is_plain(const std::string& text, std::string_view punctuation) {
    return !text.empty() && std::ranges::all_of(text, [&](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
               punctuation.find(c) != std::string_view::npos;
    });
}

std::string shell_word(const std::string& text) {
    if (is_plain(text, "/_.:+-@")) {
        return text;
    }
    std::string word = "'";
    for (const char c : text) {
        word += c == '\'' ? R"('\'')" : std::string{c};
    }
    return word + "'";
}

} // namespace rflush::program
