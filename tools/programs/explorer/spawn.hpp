// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace rflush::program {

using Words = std::vector<std::string>;

struct User {
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;
};

/// What a child is to have in place of this process's own.
struct Launch {
    std::optional<User> user;
    Words variables; ///< each NAME=VALUE
    std::optional<rlimit> descriptors;
};

/// As the user who ran sudo, if one did. Call it first, before this process raises its limits.
Launch launch_as_caller();

/// Starts a program, with all signals at their defaults, and makes this process the parent of its
/// orphans. With `output`, it gets a session of its own, no input, and that file for both outputs.
/// If it cannot be run, it says so and ends with 126 or 127, as under a shell.
pid_t spawn(Words words, const Launch& launch, int output = -1);

/// As a shell gives it: the exit status, or 128 plus the signal.
int shell_status(bool exited, int number) noexcept;

} // namespace rflush::program
