// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>

namespace rflush::detail {

/// What lies beneath an open file or block device, through overlays, loop devices and the device
/// mapper.
struct Disk {
    /// Why a sync does not make the file durable, and the fix. Empty if it does.
    std::string why_not_durable{};
    /// Some of it is on an NVDIMM that is unarmed.
    bool unarmed = false;
};

Disk disk_of(int fd);

/// Whether the file's filesystem keeps its pages in RAM itself, so that they can be pinned.
bool is_ram_file(int fd);

} // namespace rflush::detail
