// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/types.h>

#include <string>

namespace rflush::detail {

/// The table of a device of the device mapper, as dmsetup prints it, but without the arguments of
/// targets that hold keys. Empty if it cannot be read, which takes CAP_SYS_ADMIN.
std::string read_dm_table(dev_t device);

} // namespace rflush::detail
