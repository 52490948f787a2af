// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "plan.hpp"

namespace rflush::lab {

/// Runs the command under the plan, tells of its incidents, and returns the status to exit with.
/// They go to the file `log`, if that is not empty.
int run(const Plan& plan, const std::string& log);

} // namespace rflush::lab
