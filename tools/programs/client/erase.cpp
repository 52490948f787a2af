// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The command erase.
#include "client.hpp"

#include "output_file.hpp"
#include "record_text.hpp"

namespace rflush::client {
namespace {

std::string_view advice_on_saving(std::error_code code) {
    if (code == Errc::damaged) {
        return ": 'read --base64' prints the records before the damage, and 'get FILE' copies the "
               "whole region; after those, erase without --save";
    }
    if (code == Errc::in_use) {
        return ": --save never forces a writer out, so stop it first";
    }
    return code == Errc::foreign_region || code == Errc::newer_version
               ? ": 'get FILE' copies the whole region"
               : "";
}

struct Saved {
    /// Holds the region, so that no writer can add a record that the file would lack.
    Connection connection;
    Sequence first;
    Sequence next;
};

Saved save_records(const Arguments& given, OutputFile& output) try {
    output.open_new();
    ConnectOptions holding = given.connection;
    holding.exclusive = true;
    Connection connection(given.servers[0], holding);
    LogReader reader(given.servers[0], given.connection);
    RecordPrinter print({.base64 = true}, [&](Bytes text) { output.write(text); });
    const Sequence first = reader.first();
    Sequence next = first;
    reader.read(first, [&](const Record& record) {
        ++next;
        return print(record);
    });
    output.finish();
    return {std::move(connection), first, next};
} catch (const Error& problem) {
    output.abandon();
    detail::fail(problem.code(), "{}; nothing was erased{}", problem.what(),
                 advice_on_saving(problem.code()));
}

Exit save_and_erase(const Arguments& given) {
    const auto output = std::make_shared<OutputFile>(given.file);
    program::on_interrupt([output] { return "interrupted: " + output->abandon(); });
    auto [connection, first, next] = save_records(given, *output);
    try {
        erase_log(connection);
    } catch (const Error& problem) {
        detail::fail(problem.code(), "{}; {}", problem.what(), output->abandon());
    }
    program::report(
        first == next
            ? fmt::format("the log was empty, and so is {}; the region is blank", given.file)
            : fmt::format("saved records {} to {} in {}; the region is blank", first, next - 1,
                          given.file),
        {{"erased", true}, {"first", first}, {"last", next - 1}, {"saved", next - first}});
    return Exit::ok;
}

} // namespace

Exit erase(const Arguments& given) {
    if (!given.file.empty()) {
        return save_and_erase(given);
    }
    Connection connection(given.servers[0], given.connection);
    erase_log(connection);
    program::report("the region is blank", {{"erased", true}});
    return Exit::ok;
}

} // namespace rflush::client
