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
    explicit Lines(const std::string& path) : input_(open_input(path)) {}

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
            throw_errno(errno, "read the records");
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
    std::string text_;
    std::size_t taken_ = 0;
    bool ended_ = false;
};

void report_extent(std::string_view verb, Sequence first, Sequence last) {
    report(first > last ? fmt::format("the log is empty; its next record is {}", first)
                        : fmt::format("{} records {} to {}", verb, first, last),
           {{"first", first}, {"last", last}});
}

} // namespace

Exit append(const Arguments& given) {
    Lines input(given.file);
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection});
    report(fmt::format("writing with epoch {}, from record {}", log.epoch(), log.last() + 1),
           {{"epoch", log.epoch()}, {"next", log.last() + 1}});
    while (!input.ended()) {
        const std::vector<Bytes> lines = input.next();
        for (std::span left(lines); !left.empty();) {
            const auto batch = left.first(std::min(left.size(), given.batch));
            const Sequence last = log.append(batch);
            report(fmt::format("acknowledged {}", last), {{"acknowledged", last}});
            left = left.subspan(batch.size());
        }
    }
    return Exit::ok;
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
    Log log(given.servers, {.epoch = given.epoch, .connection = given.connection});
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
    LogReader reader(given.servers[0], given.connection);
    const Sequence first = reader.first();
    Sequence last = first - 1;
    reader.read(first, [&](const Record& record) {
        last = record.sequence;
        return true;
    });
    report_extent("checked", first, last);
    return Exit::ok;
}

} // namespace rflush::client
