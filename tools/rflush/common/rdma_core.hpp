// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/verbs.h>

#include <string_view>

/// Support for rdma-core 44, which has no FLUSH. A server needs only the kernel to grant the flush
/// rights, so it works fully. Posting a FLUSH needs a provider of version 45 or later. A program
/// that was built against version 44 uses the newer provider once that is installed.
namespace rflush::detail {

inline constexpr std::string_view old_rdma_core =
    "this machine's rdma-core is too old to post a FLUSH, which takes version 45";
inline constexpr std::string_view upgrade_rdma_core_command =
    "make rdma-core && sudo apt install --only-upgrade ./build/rdma-core/*.deb";

/// For a device that has FLUSH: whether its provider refuses to post one.
bool provider_lacks_flush(ibv_context* context) noexcept;

} // namespace rflush::detail

#ifdef RFLUSH_VERBS_LACK_FLUSH
#include <rdma/rdma_flush.h>

inline constexpr auto IBV_WR_FLUSH = static_cast<ibv_wr_opcode>(RDMA_WR_FLUSH);
inline constexpr unsigned int IBV_ACCESS_FLUSH_GLOBAL = RDMA_ACCESS_FLUSH_GLOBAL;
inline constexpr unsigned int IBV_ACCESS_FLUSH_PERSISTENT = RDMA_ACCESS_FLUSH_PERSISTENT;
inline constexpr unsigned int IBV_QP_EX_WITH_FLUSH = 1U << 11;
inline constexpr uint8_t IBV_FLUSH_RANGE = RDMA_FLUSH_RANGE;
inline constexpr uint8_t IBV_FLUSH_MR = RDMA_FLUSH_REGION;

/// The queue pair must have been created with IBV_QP_EX_WITH_FLUSH. Its provider's ibv_qp_ex then
/// has one more member than version 44 declares, at an offset that the ABI fixes.
inline void ibv_wr_flush(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, size_t length,
                         uint8_t type, uint8_t level) {
    struct Longer {
        ibv_qp_ex known;
        decltype(&ibv_wr_flush) wr_flush;
    };
    static_assert(offsetof(Longer, wr_flush) ==
                  offsetof(ibv_qp_ex, wr_atomic_write) + sizeof(void*));
    reinterpret_cast<Longer*>(qp)->wr_flush(qp, rkey, address, length, type, level);
}
#endif
