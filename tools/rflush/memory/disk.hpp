// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/rxe_refusal.h>

#include <string>
#include <vector>

namespace rflush::detail {

/// What lies beneath an open file or block device, through overlays, loop devices and the device
/// mapper. The rules are the driver's own, in its mem/stack.c.
struct Disk {
    rxe_refusal refusal = RXE_REFUSAL_NONE;
    /// Why a sync does not make the file durable, and the fix. Empty if it does.
    std::string why_not_durable{};
    /// The names of the block devices that were found, from the top down.
    std::vector<std::string> devices{};
    /// The devices whose write caches the file depends on. RAID members and the like are left out.
    std::vector<std::string> caches{};
    /// False if the verdict rests on something that this process may not examine.
    bool is_certain = true;
};

/// Examines the file's devices, as far as this process can see them. It changes nothing.
Disk disk_of(int fd);

/// As disk_of(), but settles an uncertain verdict by a trial registration, if rxe-flush is loaded.
/// `fd` must be open for writing.
Disk judge_disk(int fd);

/// Whether the file's filesystem keeps its pages in RAM itself, so that they can be pinned.
bool is_ram_file(int fd);

} // namespace rflush::detail
