// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "client.hpp"

#include <rflush/log/format.hpp>

#include <unistd.h>

namespace rflush::client {
namespace {

using program::report;

/// Lines as they arrive, without their LF or CRLF.
class Lines {
public:
    explicit Lines(const std::string& path)
        : input_(open_input(path)),
          name_(path.empty() || path == "-" ? "the standard input" : path) {}

    /// As next(), but gives up, with no lines, where that would wait.
    std::vector<Bytes> at_hand() {
        std::vector<Bytes> lines;
        while (lines.empty() && !ended_ &&
               detail::wait_readable(input_.get(), detail::Deadline({}))) {
            lines = next();
        }
        return lines;
    }

    /// Waits for input, and returns the lines that it completes. They last until the next call.
    std::vector<Bytes> next() {
        constexpr std::size_t piece = std::size_t{64} << 10;
        text_.erase(0, std::exchange(taken_, 0));
        const std::size_t kept = text_.size();
        if (kept > detail::record_limit) {
            detail::fail(Errc::out_of_range, "cannot append a line of over {} bytes; split it",
                         detail::record_limit);
        }
        text_.resize(kept + piece);
        const ssize_t count = ::read(input_.get(), &text_[kept], piece);
        if (count < 0) {
            throw_errno(errno, "read records from " + name_);
        }
        text_.resize(kept + static_cast<std::size_t>(count));
        ended_ = count == 0;
        if (ended_ && kept != 0) {
            text_ += '\n';
        }
        std::vector<Bytes> lines;
        for (std::size_t end = text_.find('\n', kept); end != std::string::npos;
             end = text_.find('\n', taken_)) {
            std::string_view line = std::string_view(text_).substr(taken_, end - taken_);
            line.remove_suffix(line.ends_with('\r') ? 1 : 0);
            lines.push_back(as_bytes(line));
            taken_ = end + 1;
        }
        return lines;
    }

    [[nodiscard]] bool ended() const noexcept { return ended_; }

private:
    detail::Fd input_;
    std::string name_;
    std::string text_;
    std::size_t taken_ = 0;
    bool ended_ = false;
};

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

} // namespace

Exit append(const Arguments& given) {
    Lines input(given.file);
    // Input that cannot be read, or does not fit, is no reason to stop the last writer.
    std::vector<Bytes> lines = input.at_hand();
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection},
            {.append = first_batch(lines, given)});
    report(fmt::format("writing with epoch {}, from record {}", log.epoch(), log.last() + 1),
           {{"epoch", log.epoch()}, {"next", log.last() + 1}});
    for (;; lines = input.next()) {
        for (std::span<const Bytes> left(lines); !left.empty();) {
            const auto batch = first_batch(left, given);
            const Sequence last = log.append(batch);
            report(fmt::format("acknowledged {}", last), {{"acknowledged", last}});
            left = left.subspan(batch.size());
        }
        if (input.ended()) {
            return Exit::ok;
        }
    }
}

Exit read(const Arguments& given) {
    LogReader reader(given.servers[0], given.connection);
    reader.read(given.sequence != 0 ? given.sequence : reader.first(), [](const Record& record) {
        const std::string text(as_text(record.data));
        report(text, {{"sequence", record.sequence}, {"epoch", record.epoch}, {"data", text}});
        return true;
    });
    return Exit::ok;
}

Exit trim(const Arguments& given) {
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection},
            {.trim = given.sequence});
    log.trim(given.sequence);
    report_extent("kept", log.first(), log.last());
    return Exit::ok;
}

Exit erase(const Arguments& given) {
    Connection connection(given.servers[0], given.connection);
    erase_log(connection);
    report("the region is blank", {{"erased", true}});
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
                         "{0} differs from {1} from record {2} on, and the next append or trim to "
                         "both keeps only the records of {1}; that is right unless a writer used "
                         "{0} without it, so if one did, first save them with 'read'",
                         to_string(one.replica), to_string(source.replica), one.replaced_from);
        }
    }
    return Exit::ok;
}

} // namespace rflush::client
