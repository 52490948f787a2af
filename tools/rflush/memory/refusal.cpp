// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "refusal.hpp"

#include "../common/bytes.hpp"
#include "../common/fail.hpp"
#include "../common/rdma_core.hpp"
#include "../common/system.hpp"
#include "pmem.hpp"

namespace rflush::detail {
namespace {

std::string_view remedy(rxe_refusal refusal) {
    switch (refusal) {
    case RXE_REFUSAL_NO_BARRIER:
        return "mount it without that option, which 'tune2fs -l' may show as a default";
    case RXE_REFUSAL_CACHE_IGNORED:
        return "write 'write back' to its queue/write_cache in /sys/block";
    case RXE_REFUSAL_BAD_BLOCKS:
        return "'ndctl list -M' shows them, and 'ndctl clear-errors' erases and clears them";
    case RXE_REFUSAL_LOOPBACK:
        return "use that disk itself";
    case RXE_REFUSAL_UNKNOWN_TABLE:
        return "run as root, or install dmsetup and load rxe-flush";
    default:
        return "use a file on a disk or a device-DAX node on an NVDIMM";
    }
}

} // namespace

std::string explain(rxe_refusal refusal, std::string_view device) {
    if (refusal == RXE_REFUSAL_NONE) {
        return {};
    }
    if (refusal == RXE_REFUSAL_UNARMED || refusal == RXE_REFUSAL_MEMMAP) {
        return why_not_durable(refusal == RXE_REFUSAL_UNARMED ? Medium::unarmed : Medium::emulated);
    }
    return fmt::format("{}it is {}; {}",
                       device.empty() ? "" : fmt::format("by way of {}, ", device),
                       rxe_refusal_text(refusal), remedy(refusal));
}

// The device keeps only its latest code, so another thread's refusal can displace ours.
PersistentRegistration register_persistent(ibv_pd* pd, MutableBytes bytes, unsigned int access) {
    constexpr int most_tries = 3;
    const std::string report =
        std::string(pd->context->device->ibdev_path) + "/persistent_refusal_code";
    PersistentRegistration result;
    for (int tries = 0; tries < most_tries && result.refusal == RXE_REFUSAL_NONE; ++tries) {
        result.region.reset(ibv_reg_mr_iova2(pd, bytes.data(), bytes.size(),
                                             address_of(bytes.data()),
                                             access | IBV_ACCESS_FLUSH_PERSISTENT));
        const std::string code = result.region || errno != EINVAL ? "" : first_line(report);
        if (code.empty()) {
            break;
        }
        result.refusal = static_cast<rxe_refusal>(std::stoul(code));
    }
    return result;
}

} // namespace rflush::detail
