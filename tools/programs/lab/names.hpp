// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The words for the driver's numbers, as rxe-lab prints them and as users may type them.
namespace rflush::lab {

struct Name {
    std::string_view word;
    std::uint64_t value;
};

using Names = std::span<const Name>;

Names operations();
Names verbs();
Names statuses();
Names error_numbers();
Names qp_states();
Names qp_attributes();
Names access_rights();
Names limits();

/// The first word for the value, or else its digits.
std::string word_for(Names names, std::uint64_t value);
/// The words for each bit, as "A | B".
std::string words_for_bits(Names names, std::uint64_t bits, std::string_view prefix);

/// In lower case, with dashes as underscores, and without the prefixes of verbs.h.
std::string normalised(std::string_view word);

/// The value of a word in any of those spellings. If there is none, it throws an error that has the
/// right spelling. `what` is the kind of word, such as "status".
std::uint64_t value_of(Names names, std::string_view word, std::string_view what);

} // namespace rflush::lab
