// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lines.hpp"

#include "client.hpp"
#include "record_text.hpp"

#include <rflush/log/core/format.hpp>

#include <unistd.h>

namespace rflush::client {

Lines::Lines(const std::string& path, bool base64)
    : input_(open_input(path)), name_(path.empty() || path == "-" ? "the standard input" : path),
      base64_(base64) {}

Bytes Lines::decode(std::string_view line) {
    auto record = decode_base64(line);
    if (!record) {
        detail::fail(detail::invalid_argument(),
                     "cannot append line {} of {}: it is not base64; give each record on one line, "
                     "as 'read --base64' and 'base64 -w0' do",
                     line_number_, name_);
    }
    return decoded_.emplace_back(*std::move(record));
}

std::vector<Bytes> Lines::next() {
    constexpr std::size_t piece = std::size_t{64} << 10;
    text_.erase(0, std::exchange(taken_, 0));
    const std::size_t kept = text_.size();
    decoded_.clear();
    if (kept > (base64_ ? base64_length(detail::record_limit) : detail::record_limit)) {
        detail::fail(Errc::out_of_range, "cannot append a record of over {} bytes; split it",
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
        ++line_number_;
        lines.push_back(base64_ ? decode(line) : as_bytes(line));
        taken_ = end + 1;
    }
    return lines;
}

std::vector<Bytes> Lines::at_hand() {
    std::vector<Bytes> lines;
    while (lines.empty() && !ended_ && detail::wait_readable(input_.get(), detail::Deadline({}))) {
        lines = next();
    }
    return lines;
}

} // namespace rflush::client
