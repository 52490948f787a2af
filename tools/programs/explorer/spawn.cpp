// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "spawn.hpp"

#include <programs/common/number.hpp>
#include <rflush/verbs.hpp>

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace rflush::program {
namespace {

std::optional<std::uint64_t> number_in(const char* variable) {
    const char* text = std::getenv(variable);
    return text != nullptr ? parse_count(text) : std::nullopt;
}

Words environment_with(const Words& variables) {
    Words all = variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
        if (std::ranges::none_of(variables,
                                 [&](const std::string& own) { return own.starts_with(name); })) {
            all.emplace_back(*entry);
        }
    }
    return all;
}

std::vector<char*> pointers_to(Words& words) {
    std::vector<char*> pointers;
    for (std::string& word : words) {
        pointers.push_back(word.data());
    }
    pointers.push_back(nullptr);
    return pointers;
}

bool prepare_child(const Launch& launch, int output) noexcept {
    for (int number = 1; number < NSIG; ++number) {
        // Under nohup, the child is to ignore a hang-up too.
        if (number != SIGHUP) {
            std::signal(number, SIG_DFL);
        }
    }
    sigset_t none{};
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (output >= 0 &&
        (setsid() < 0 || dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0 ||
         dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)) {
        return false;
    }
    if (launch.descriptors) {
        setrlimit(RLIMIT_NOFILE, &*launch.descriptors);
    }
    const std::optional<User>& user = launch.user;
    return !user || (setgroups(user->groups.size(), user->groups.data()) == 0 &&
                     setgid(user->gid) == 0 && setuid(user->uid) == 0);
}

} // namespace

Launch launch_as_caller() {
    Launch launch;
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        launch.descriptors = limit;
    }
    const auto uid = number_in("SUDO_UID");
    const auto gid = number_in("SUDO_GID");
    if (geteuid() != 0 || !uid || !gid || *uid == 0) {
        return launch;
    }
    User user{static_cast<uid_t>(*uid), static_cast<gid_t>(*gid), {static_cast<gid_t>(*gid)}};
    if (const passwd* account = getpwuid(user.uid)) {
        int count = 0;
        getgrouplist(account->pw_name, user.gid, nullptr, &count);
        user.groups.resize(static_cast<std::size_t>(count), user.gid);
        getgrouplist(account->pw_name, user.gid, user.groups.data(), &count);
        launch.variables = {std::string("HOME=") + account->pw_dir,
                            std::string("USER=") + account->pw_name,
                            std::string("LOGNAME=") + account->pw_name};
    }
    launch.user = std::move(user);
    return launch;
}

pid_t spawn(Words words, const Launch& launch, int output) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Words environment = environment_with(launch.variables);
    const std::vector<char*> argv = pointers_to(words);
    const std::vector<char*> envp = pointers_to(environment);
    const pid_t child = fork();
    verbs::check(child < 0 ? errno : 0, "start a process");
    if (child != 0) {
        return child;
    }
    if (prepare_child(launch, output)) {
        execvpe(argv[0], argv.data(), envp.data());
    }
    const int problem = errno;
    dprintf(STDERR_FILENO, "%s: cannot run '%s': %s\n", program_invocation_short_name, argv[0],
            strerrordesc_np(problem));
    _exit(problem == ENOENT ? 127 : 126);
}

int shell_status(bool exited, int number) noexcept {
    return exited ? number : 128 + number;
}

} // namespace rflush::program
