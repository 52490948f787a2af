// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/rxe_refusal.h>
#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rflush::detail {

inline constexpr std::string_view create_devdax_command = "sudo ndctl create-namespace -m devdax";

/// What stands behind a region of the kernel's libnvdimm.
enum class Medium : std::uint8_t {
    nvdimm,
    emulated, ///< RAM set aside with memmap=
    virtio,   ///< durable only once the host has been asked to flush
    volatile_ram,
    unarmed, ///< an NVDIMM whose firmware says that it cannot save its contents
};

struct PmemNamespace {
    std::string name;
    std::string mode;   ///< "devdax", "system-ram", "fsdax", "sector" or "raw"
    std::string device; ///< the node's path, in devdax and sector mode
    dev_t number = 0;
    std::uint64_t size = 0;
};

struct PmemRegion {
    std::string name;
    Medium medium = Medium::nvdimm;
    std::uint64_t size = 0;
    std::vector<PmemNamespace> namespaces;
};

std::vector<PmemRegion> pmem_regions();

/// What stands behind a device-DAX node.
Medium medium_of(dev_t device);

/// The code with which the driver refuses such a node by default.
rxe_refusal refusal_of(Medium medium) noexcept;

/// Why a CPU's write-back does not make that medium durable, and the fix; empty if it does.
std::string why_not_durable(Medium medium);

} // namespace rflush::detail
