// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/log.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

/// Records as lines of text.
namespace rflush::client {

struct RecordFormat {
    bool base64 = false;
    bool json = false;
    bool terminal = false; ///< plain text has its control codes escaped
};

/// Prints each record as one line. It writes a long line in pieces, and so never copies a record.
class RecordPrinter {
public:
    RecordPrinter(RecordFormat format, std::function<void(Bytes)> write)
        : format_(format), write_(std::move(write)) {}
    /// Prints on the standard output, as JSON if the program was given --json.
    static RecordPrinter for_standard_output(bool base64);

    /// A RecordVisitor.
    bool operator()(const Record& record);

private:
    /// Gives the escape sequence for one character, or for one byte that is not UTF-8.
    using Escape = std::string (*)(std::string_view bytes, char32_t code);

    void add(std::string_view text);
    void add_base64(Bytes data);
    /// Escapes control codes, bytes that are not UTF-8, the backslash and `quote`.
    void add_escaped(std::string_view text, char quote, Escape escape);
    void add_json(const Record& record);

    RecordFormat format_;
    std::function<void(Bytes)> write_;
    std::string pending_;
};

std::size_t base64_length(std::size_t bytes) noexcept;
/// Nothing unless the whole text is base64, with its padding.
std::optional<std::vector<std::byte>> decode_base64(std::string_view text);

} // namespace rflush::client
