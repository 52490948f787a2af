// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/memory.hpp>

namespace rflush::detail {

/// Whether the CPU's own stores reach the medium, which keeps only 8 bytes at a time whole. A disk,
/// and an NVDIMM in sector mode, write a sector whole or not at all.
bool may_tear_sectors(const Memory& memory);

} // namespace rflush::detail
