// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <vector>

namespace rflush::client {

/// Lines as they arrive, without their LF or CRLF. With `base64`, each line is decoded.
class Lines {
public:
    Lines(const std::string& path, bool base64);

    /// Waits for input, and returns the lines that it completes. They last until the next call.
    std::vector<Bytes> next();
    /// As next(), but gives up, with no lines, where that would wait.
    std::vector<Bytes> at_hand();

    [[nodiscard]] bool ended() const noexcept { return ended_; }
    /// While it is readable, next() does not wait.
    [[nodiscard]] int fd() const noexcept { return input_.get(); }

private:
    Bytes decode(std::string_view line);

    detail::Fd input_;
    std::string name_;
    bool base64_;
    std::vector<std::vector<std::byte>> decoded_;
    std::uint64_t line_number_ = 0;
    std::string text_;
    std::size_t taken_ = 0;
    bool ended_ = false;
};

} // namespace rflush::client
