// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/memory.hpp>

namespace rflush::detail {

/// Whether a power cut can tear a sector. That is so for persistent memory, where only 8-byte
/// stores are atomic, and for every file and volume on it, with or without DAX. A disk, and an
/// NVDIMM in sector mode, write a sector whole or not at all.
bool may_tear_sectors(const Memory& memory);

} // namespace rflush::detail
