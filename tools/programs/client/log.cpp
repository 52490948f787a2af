// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include "lines.hpp"
#include "record_text.hpp"

namespace rflush::client {

using program::report;

std::string extent(std::string_view verb, Sequence first, Sequence last) {
    return first > last ? fmt::format("the log is empty; its next record is {}", first)
                        : fmt::format("{} records {} to {}", verb, first, last);
}

void report_extent(std::string_view verb, Sequence first, Sequence last) {
    report(extent(verb, first, last), {{"first", first}, {"last", last}});
}

std::span<const Bytes> first_batch(std::span<const Bytes> lines, const Arguments& given) {
    return lines.first(std::min(lines.size(), given.batch));
}

void report_writer(std::uint64_t epoch, Sequence next) {
    report(fmt::format("writing with epoch {}, from record {}", epoch, next),
           {{"epoch", epoch}, {"next", next}});
}

void report_acknowledged(Sequence last) {
    report(fmt::format("acknowledged {}", last), {{"acknowledged", last}});
}

void report_adoption(const LogStatus& status) {
    report_extent("adopted", status.first, status.last);
}

Exit append(const Arguments& given) {
    Lines input(given.file, given.base64);
    // Input that cannot be read, or does not fit, is no reason to stop the last writer.
    std::vector<Bytes> lines = input.at_hand();
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection},
            {.append = first_batch(lines, given)});
    report_writer(log.epoch(), log.last() + 1);
    for (;; lines = input.next()) {
        for (std::span<const Bytes> left(lines); !left.empty();) {
            const auto batch = first_batch(left, given);
            report_acknowledged(log.append(batch));
            left = left.subspan(batch.size());
        }
        if (input.ended()) {
            log.sync(); // with no input, this alone stores the set of replicas
            return Exit::ok;
        }
    }
}

Exit read(const Arguments& given) {
    LogReader reader(given.servers[0], given.connection);
    reader.read(given.sequence != 0 ? given.sequence : reader.first(),
                RecordPrinter::for_standard_output(given.base64));
    return Exit::ok;
}

Exit trim(const Arguments& given) {
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection},
            {.trim = given.sequence});
    log.trim(given.sequence);
    report_extent("kept", log.first(), log.last());
    return Exit::ok;
}

Exit adopt(const Arguments& given) {
    adopt_log(given.servers, given.connection, given.force);
    report_adoption(inspect_log(given.servers, given.connection));
    return Exit::ok;
}

Exit verify_log(const Arguments& given) {
    const std::vector<ReplicaReport> all = compare_replicas(given.servers, given.connection);
    const ReplicaReport& source = *std::ranges::find_if(all, &ReplicaReport::is_source);
    if (all.size() == 1) {
        report_extent("checked", source.first, source.last);
        return Exit::ok;
    }
    for (const ReplicaReport& one : all) {
        const std::string name = to_string(one.replica);
        const Sequence behind = source.last - std::min(source.last, one.last);
        report(fmt::format("{}: {}{}", name, extent("checked", one.first, one.last),
                           behind != 0 ? fmt::format("; it is {} behind", behind) : ""),
               {{"server", name}, {"first", one.first}, {"last", one.last}, {"behind", behind}});
    }
    for (const ReplicaReport& one : all) {
        if (one.replaced_from != 0) {
            detail::fail(Errc::diverged,
                         "{0} differs from {1} from record {2} on; those records of {0} were never "
                         "acknowledged, and the next writer of both replaces them",
                         to_string(one.replica), to_string(source.replica), one.replaced_from);
        }
    }
    return Exit::ok;
}

} // namespace rflush::client
