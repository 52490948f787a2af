// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <vector>

namespace rflush::client {

/// Lines as they arrive, without their LF or CRLF.
class Lines {
public:
    explicit Lines(const std::string& path);

    /// Waits for input, and returns the lines that it completes. They last until the next call.
    std::vector<Bytes> next();
    /// As next(), but gives up, with no lines, where that would wait.
    std::vector<Bytes> at_hand();

    [[nodiscard]] bool ended() const noexcept { return ended_; }
    /// While it is readable, next() does not wait.
    [[nodiscard]] int fd() const noexcept { return input_.get(); }

private:
    detail::Fd input_;
    std::string name_;
    std::string text_;
    std::size_t taken_ = 0;
    bool ended_ = false;
};

} // namespace rflush::client
