// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

#include <string>

namespace rflush::powercut {

/// A shell command, in a session of its own. Its output is kept, and it has no input.
class Command {
public:
    explicit Command(const std::string& text);
    Command(const Command&) = delete;
    Command& operator=(const Command&) = delete;
    ~Command() { kill(); }

    /// Waits that long for the shell, and gives its status as a shell would.
    std::optional<int> wait(std::chrono::milliseconds timeout);
    /// Ends the whole session, what is in the background too, and waits for it.
    void kill() noexcept;
    /// The last few lines.
    [[nodiscard]] std::string output() const;

private:
    detail::Fd output_;
    pid_t pid_ = 0;
    detail::Fd handle_;
};

} // namespace rflush::powercut
