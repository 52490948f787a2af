// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "pmem.hpp"

#include "../common/fail.hpp"
#include "../common/system.hpp"

#include <rflush/verbs.hpp>

#include <daxctl/libdaxctl.h>
#include <ndctl/libndctl.h>
#include <sys/sysmacros.h>

namespace rflush::detail {
namespace {

Medium classify(ndctl_bus* bus, ndctl_region* region) {
    const std::string_view provider = ndctl_bus_get_provider(bus);
    if (provider == "e820" || provider.starts_with("ramdax")) {
        return Medium::emulated;
    }
    if (provider.starts_with("virtio")) {
        return Medium::virtio;
    }
    for (auto* dimm = ndctl_region_get_first_dimm(region); dimm != nullptr;
         dimm = ndctl_region_get_next_dimm(region, dimm)) {
        if (ndctl_dimm_failed_arm(dimm) != 0) {
            return Medium::unarmed;
        }
    }
    // libndctl calls a volatile region "pmem" too.
    const std::string type =
        first_line(fmt::format("/sys/bus/nd/devices/{}/devtype", ndctl_region_get_devname(region)));
    return type == "nd_pmem" ? Medium::nvdimm : Medium::volatile_ram;
}

PmemNamespace describe(ndctl_namespace* space) {
    PmemNamespace result;
    result.name = ndctl_namespace_get_devname(space);
    result.size = ndctl_namespace_get_size(space);
    ndctl_dax* dax = ndctl_namespace_get_dax(space);
    daxctl_region* region = dax != nullptr ? ndctl_dax_get_daxctl_region(dax) : nullptr;
    daxctl_dev* device = region != nullptr ? daxctl_dev_get_first(region) : nullptr;
    if (device == nullptr) {
        const ndctl_namespace_mode mode = ndctl_namespace_get_mode(space);
        const bool fsdax = mode == NDCTL_NS_MODE_FSDAX;
        ndctl_btt* btt = ndctl_namespace_get_btt(space);
        result.mode = btt != nullptr ? "sector" : fsdax ? "fsdax" : "raw";
        if (const char* disk = btt != nullptr ? ndctl_btt_get_block_device(btt) : nullptr;
            disk != nullptr && *disk != '\0') {
            result.device = fmt::format("/dev/{}", disk);
        }
    } else if (daxctl_dev_get_memory(device) != nullptr) {
        result.mode = "system-ram";
    } else {
        result.mode = "devdax";
        result.device = fmt::format("/dev/{}", daxctl_dev_get_devname(device));
        result.number = makedev(static_cast<unsigned int>(daxctl_dev_get_major(device)),
                                static_cast<unsigned int>(daxctl_dev_get_minor(device)));
        result.size = daxctl_dev_get_size(device);
    }
    return result;
}

PmemRegion describe(ndctl_bus* bus, ndctl_region* region) {
    PmemRegion result{.name = ndctl_region_get_devname(region),
                      .medium = classify(bus, region),
                      .size = ndctl_region_get_size(region),
                      .namespaces = {}};
    for (auto* space = ndctl_namespace_get_first(region); space != nullptr;
         space = ndctl_namespace_get_next(space)) {
        if (ndctl_namespace_get_size(space) != 0) {
            result.namespaces.push_back(describe(space));
        }
    }
    return result;
}

} // namespace

std::vector<PmemRegion> pmem_regions() {
    ndctl_ctx* raw = nullptr;
    verbs::check(-ndctl_new(&raw), "list persistent memory");
    const verbs::Owner<ndctl_ctx, ndctl_unref> context(raw);
    ndctl_set_log_priority(raw, 0);
    std::vector<PmemRegion> regions;
    for (auto* bus = ndctl_bus_get_first(raw); bus != nullptr; bus = ndctl_bus_get_next(bus)) {
        for (auto* region = ndctl_region_get_first(bus); region != nullptr;
             region = ndctl_region_get_next(region)) {
            regions.push_back(describe(bus, region));
        }
    }
    return regions;
}

Medium medium_of(dev_t device) {
    for (const PmemRegion& region : pmem_regions()) {
        for (const PmemNamespace& space : region.namespaces) {
            if (space.number == device) {
                return region.medium;
            }
        }
    }
    return Medium::volatile_ram;
}

rxe_refusal refusal_of(Medium medium) noexcept {
    switch (medium) {
    case Medium::emulated:
        return RXE_REFUSAL_MEMMAP;
    case Medium::volatile_ram:
        return RXE_REFUSAL_VOLATILE_DAX;
    case Medium::unarmed:
        return RXE_REFUSAL_UNARMED;
    case Medium::nvdimm:
    case Medium::virtio:
        break;
    }
    return RXE_REFUSAL_NONE;
}

std::string why_not_durable(Medium medium) {
    switch (medium) {
    case Medium::nvdimm:
        return {};
    case Medium::emulated:
        return "it is RAM set aside with memmap=; for tests, rxe-flush accepts it after 'echo Y | "
               "sudo tee /sys/module/rdma_rxe/parameters/trust_memmap'";
    case Medium::virtio:
        return "it is virtio-pmem, which only a native FLUSH through the rxe-flush driver makes "
               "durable; load that driver";
    case Medium::unarmed:
        return "its NVDIMM is unarmed, and would lose its contents in a power cut; check the "
               "module's energy source, or the hypervisor's 'unarmed' option";
    case Medium::volatile_ram:
        break;
    }
    return fmt::format("it is ordinary RAM; use a file on a disk or a device-DAX node on an NVDIMM "
                       "('{}')",
                       create_devdax_command);
}

} // namespace rflush::detail
