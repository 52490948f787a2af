// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lines.hpp"

#include "client.hpp"

#include <rflush/log/format.hpp>

#include <unistd.h>

namespace rflush::client {

Lines::Lines(const std::string& path)
    : input_(open_input(path)), name_(path.empty() || path == "-" ? "the standard input" : path) {}

std::vector<Bytes> Lines::next() {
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

std::vector<Bytes> Lines::at_hand() {
    std::vector<Bytes> lines;
    while (lines.empty() && !ended_ && detail::wait_readable(input_.get(), detail::Deadline({}))) {
        lines = next();
    }
    return lines;
}

} // namespace rflush::client
