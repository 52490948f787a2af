// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/common/system.hpp>

namespace rflush::program {

/// Opens one of the driver's files in /proc, or says why there is none.
detail::Fd open_driver_file(const char* path);

/// The control file of the driver's test instruments.
detail::Fd open_lab();

} // namespace rflush::program
