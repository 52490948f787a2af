// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "rdma_core.hpp"

#include <rflush/verbs.hpp>

namespace rflush::detail {

bool provider_lacks_flush([[maybe_unused]] ibv_context* context) noexcept {
#ifdef RFLUSH_VERBS_LACK_FLUSH
    // No verb reports the provider's support, so try to create a queue pair that can FLUSH. Other
    // failures are ignored here: they recur, and are reported, when the real queue pair is created.
    const verbs::Pd pd(ibv_alloc_pd(context));
    const verbs::Cq cq(ibv_create_cq(context, 1, nullptr, nullptr, 0));
    ibv_qp_init_attr_ex attributes{};
    attributes.send_cq = attributes.recv_cq = cq.get();
    attributes.qp_type = IBV_QPT_RC;
    attributes.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.pd = pd.get();
    attributes.send_ops_flags = IBV_QP_EX_WITH_FLUSH;
    if (pd && cq) {
        const verbs::Qp qp(ibv_create_qp_ex(context, &attributes));
        return !qp && errno == EOPNOTSUPP;
    }
#endif
    return false;
}

} // namespace rflush::detail
