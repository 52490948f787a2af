// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "spawn.hpp"

#include <rflush/common/system.hpp>

namespace rflush::program {

inline Words in_shell(const std::string& text) {
    return {"/bin/sh", "-c", text};
}

/// A command, in a session of its own. Its output is kept, and it has no input.
class Command {
public:
    Command(const Words& words, const Launch& launch);
    Command(const Command&) = delete;
    Command& operator=(const Command&) = delete;
    ~Command() { kill(); }

    /// Waits that long for it, and gives its status as a shell would.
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

} // namespace rflush::program
