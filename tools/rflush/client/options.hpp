// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/connection.hpp>

namespace rflush::detail {

/// The same options, for a connection that only reads and so disturbs no writer.
inline ConnectOptions for_reading(ConnectOptions options) {
    options.read_only = true;
    options.exclusive = false;
    options.force = false;
    options.resume = 0;
    return options;
}

} // namespace rflush::detail
