// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "command.hpp"

#include <rflush/verbs.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

namespace rflush::program {
namespace {

/// False once it has none that are children of this process, as all orphans become.
bool kill_members(pid_t session) noexcept {
    bool found = false;
    const verbs::Owner<DIR, closedir> processes(opendir("/proc"));
    while (const dirent* entry = processes ? readdir(processes.get()) : nullptr) {
        const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
        if (pid > 0 && getsid(pid) == session) {
            kill(pid, SIGKILL);
            // A zombie whose parent has left the session is not ours to wait for.
            found |= waitpid(pid, nullptr, WNOHANG) >= 0;
        }
    }
    return found;
}

} // namespace

Command::Command(const Words& words, const Launch& launch)
    : output_(memfd_create("output", MFD_CLOEXEC), "make a file for a command's output") {
    fcntl(output_.get(), F_SETFL, O_APPEND);
    pid_ = spawn(words, launch, output_.get());
    handle_ = {static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)), "get hold of a command"};
}

// The command is not reaped before kill(), so its number cannot come to mean another session.
std::optional<int> Command::wait(std::chrono::milliseconds timeout) {
    if (!detail::wait_readable(handle_.get(), detail::Deadline(timeout))) {
        return std::nullopt;
    }
    siginfo_t end{};
    verbs::check(waitid(P_PID, static_cast<id_t>(pid_), &end, WEXITED | WNOWAIT),
                 "wait for a command");
    return shell_status(end.si_code == CLD_EXITED, end.si_status);
}

void Command::kill() noexcept {
    const pid_t session = std::exchange(pid_, 0);
    if (session == 0) {
        return;
    }
    // It may not have made its session yet.
    ::kill(session, SIGKILL);
    killpg(session, SIGKILL);
    while (waitpid(-session, nullptr, 0) > 0 || errno == EINTR) {
    }
    // timeout(1), for one, makes a process group of its own.
    while (kill_members(session)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

std::string Command::output() const {
    constexpr off_t most = 2000;
    const off_t start = std::max<off_t>(lseek(output_.get(), 0, SEEK_END) - most, 0);
    std::string text(most, '\0');
    text.resize(static_cast<std::size_t>(
        std::max<ssize_t>(pread(output_.get(), text.data(), text.size(), start), 0)));
    text.erase(text.find_last_not_of('\n') + 1);
    return start > 0 ? text.substr(text.find('\n') + 1) : text;
}

} // namespace rflush::program
