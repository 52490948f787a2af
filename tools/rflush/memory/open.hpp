// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "../common/system.hpp"

#include <rflush/memory.hpp>

namespace rflush::detail {

struct Opened {
    Fd descriptor;
    bool created = false;
};

/// Opens what Memory::map() is to map. For Use::serve, it keeps other servers out, and keeps a
/// block device from being mounted. With `may_create`, a missing file is created, unless the path
/// looks like a device's.
Opened open_to_map(const std::string& path, Memory::Use use, bool may_create);

} // namespace rflush::detail
