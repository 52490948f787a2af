// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "record_text.hpp"

#include <programs/common/program.hpp>
#include <rflush/common/system.hpp>

#include <fmt/core.h>
#include <sodium.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

namespace rflush::client {
namespace {

constexpr int base64_variant = sodium_base64_VARIANT_ORIGINAL;
/// A multiple of three, so that only the last piece of a record's base64 has padding.
constexpr std::size_t output_piece = std::size_t{48} << 10;

struct Character {
    char32_t code = 0;
    std::size_t length = 0; ///< in bytes; 0 if the text does not start with valid UTF-8
};

Character first_character(std::string_view text) noexcept {
    const auto lead = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return {lead, 1};
    }
    if (length == 1 || length > 4 || length > text.size()) {
        return {};
    }
    char32_t code = lead & (0x7fU >> length);
    for (const char next : text.substr(1, length - 1)) {
        const auto bits = static_cast<unsigned char>(next);
        if (std::countl_one(bits) != 1) {
            return {};
        }
        code = (code << 6) | (bits & 0x3fU);
    }
    // UTF-8 allows only the shortest encoding of a character, and no surrogates.
    constexpr std::array<char32_t, 3> lowest{0x80, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool valid = code >= lowest.at(length - 2) && code <= 0x10ffff && !is_surrogate;
    return {code, valid ? length : 0};
}

bool is_utf8(std::string_view text) noexcept {
    while (!text.empty()) {
        const std::size_t length = first_character(text).length;
        if (length == 0) {
            return false;
        }
        text.remove_prefix(length);
    }
    return true;
}

/// C0, DEL and C1.
bool is_control(char32_t code) noexcept {
    return code < 0x20 || (code >= 0x7f && code < 0xa0);
}

std::string escape_for_terminal(std::string_view bytes, char32_t /*code*/) {
    std::string escaped;
    for (const char byte : bytes) {
        escaped += byte == '\\' ? R"(\\)" : fmt::format(R"(\x{:02x})", std::uint8_t(byte));
    }
    return escaped;
}

std::string escape_for_json(std::string_view bytes, char32_t code) {
    constexpr std::string_view plain = "\"\\\b\f\n\r\t";
    constexpr std::string_view letters = "\"\\bfnrt";
    const std::size_t index = plain.find(bytes);
    return index != std::string_view::npos ? std::string{'\\', letters[index]}
                                           : fmt::format(R"(\u{:04x})", std::uint32_t{code});
}

} // namespace

RecordPrinter RecordPrinter::for_standard_output(bool base64) {
    return {
        {.base64 = base64, .json = program::wants_json(), .terminal = isatty(STDOUT_FILENO) != 0},
        [](Bytes data) { detail::write_fully(STDOUT_FILENO, data, "the output"); }};
}

bool RecordPrinter::operator()(const Record& record) {
    if (format_.json) {
        add_json(record);
    } else if (format_.base64) {
        add_base64(record.data);
    } else if (format_.terminal) {
        add_escaped(as_text(record.data), '\\', escape_for_terminal);
    } else {
        add(as_text(record.data));
    }
    pending_ += '\n';
    write_(as_bytes(pending_));
    pending_.clear();
    return true;
}

void RecordPrinter::add(std::string_view text) {
    if (pending_.size() + text.size() <= output_piece) {
        pending_ += text;
        return;
    }
    write_(as_bytes(pending_));
    pending_.clear();
    write_(as_bytes(text));
}

void RecordPrinter::add_base64(Bytes data) {
    std::string text;
    while (!data.empty()) {
        const Bytes piece = data.first(std::min(data.size(), output_piece));
        text.resize(base64_length(piece.size()));
        sodium_bin2base64(text.data(), text.size() + 1,
                          reinterpret_cast<const unsigned char*>(piece.data()), piece.size(),
                          base64_variant);
        add(text);
        data = data.subspan(piece.size());
    }
}

void RecordPrinter::add_escaped(std::string_view text, char quote, Escape escape) {
    std::size_t added = 0;
    for (std::size_t at = 0; at < text.size();) {
        const auto [code, length] = first_character(text.substr(at));
        const std::string_view bytes = text.substr(at, std::max<std::size_t>(length, 1));
        if (length == 0 || is_control(code) || bytes[0] == '\\' || bytes[0] == quote) {
            add(text.substr(added, at - added));
            add(escape(bytes, code));
            added = at + bytes.size();
        }
        at += bytes.size();
    }
    add(text.substr(added));
}

// A JSON string can hold only UTF-8, so any other record goes into a field of another name.
void RecordPrinter::add_json(const Record& record) {
    const bool is_text = !format_.base64 && is_utf8(as_text(record.data));
    add(fmt::format(R"({{"sequence":{},"epoch":{},"{}":")", record.sequence, record.epoch,
                    is_text ? "data" : "base64"));
    if (is_text) {
        add_escaped(as_text(record.data), '"', escape_for_json);
    } else {
        add_base64(record.data);
    }
    add(R"("})");
}

std::size_t base64_length(std::size_t bytes) noexcept {
    return sodium_base64_encoded_len(bytes, base64_variant) - 1; // less the closing NUL
}

std::optional<std::vector<std::byte>> decode_base64(std::string_view text) {
    std::vector<std::byte> data((text.size() / 4 * 3) + 1); // libsodium takes no null pointer
    std::size_t length = 0;
    // Where char is signed, libsodium may take a byte above 127 for a digit.
    const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
    if (!is_ascii ||
        sodium_base642bin(reinterpret_cast<unsigned char*>(data.data()), data.size(), text.data(),
                          text.size(), nullptr, &length, nullptr, base64_variant) != 0) {
        return std::nullopt;
    }
    data.resize(length);
    return data;
}

} // namespace rflush::client
