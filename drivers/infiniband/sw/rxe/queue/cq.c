// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "trace.h"
#include "queue/cq.h"

/* The provider hands flags to the application as they are, and this one differs. */
#define USER_WC_WITH_INVALIDATE BIT(3)

/*
 * RoCE has no service level. In its place mlx5 tells users which kind of header a
 * datagram has, and UCX expects that of every device. Kernel consumers do not.
 */
#define USER_SL_IPV6	1
#define USER_SL_IPV4	2

static u8 sl_for_user(const struct ib_wc *wc)
{
	if (!(wc->wc_flags & IB_WC_WITH_NETWORK_HDR_TYPE))
		return 0;
	return wc->network_hdr_type == RDMA_NETWORK_IPV4 ? USER_SL_IPV4 : USER_SL_IPV6;
}

static void write_for_user(struct ib_uverbs_wc *slot, const struct ib_wc *wc)
{
	u32 flags = wc->wc_flags & (IB_WC_GRH | IB_WC_WITH_IMM);

	if (wc->wc_flags & IB_WC_WITH_INVALIDATE)
		flags |= USER_WC_WITH_INVALIDATE;
	*slot = (struct ib_uverbs_wc){
		.wr_id = wc->wr_id,
		.status = wc->status,
		.opcode = wc->opcode,
		.vendor_err = wc->vendor_err,
		.byte_len = wc->byte_len,
		.ex.invalidate_rkey = wc->ex.invalidate_rkey,
		.qp_num = wc->qp->qp_num,
		.src_qp = wc->src_qp,
		.wc_flags = flags,
		.sl = sl_for_user(wc),
		.port_num = wc->port_num,
	};
}

void rxe_cq_report_overflow(struct rxe_cq *cq)
{
	struct ib_event event = {
		.device = cq->ibcq.device,
		.element.cq = &cq->ibcq,
		.event = IB_EVENT_CQ_ERR,
	};

	if (cq->ibcq.event_handler)
		cq->ibcq.event_handler(&event, cq->ibcq.cq_context);
}

bool rxe_cq_push(struct rxe_cq *cq, const struct ib_wc *wc, bool solicited)
{
	u8 wakes = IB_CQ_NEXT_COMP | (solicited || wc->status ? IB_CQ_SOLICITED : 0);
	bool notify, newly_full;
	unsigned long flags;
	void *slot;

	lockdep_assert_in_softirq();
	trace_rxe_completion(wc);

	spin_lock_irqsave(&cq->lock, flags);
	slot = rxe_ring_free_slot(&cq->ring);
	if (likely(slot)) {
		if (cq->ring.mapping)
			write_for_user(slot, wc);
		else
			*(struct ib_wc *)slot = *wc;
		rxe_ring_produce(&cq->ring);
	}
	newly_full = !slot && !cq->overflowed;
	cq->overflowed = !slot;
	notify = cq->armed & wakes;
	if (notify)
		cq->armed = 0;
	spin_unlock_irqrestore(&cq->lock, flags);

	if (unlikely(newly_full))
		rxe_cq_report_overflow(cq);
	if (notify && cq->ibcq.comp_handler) {
		spin_lock(&cq->handler_lock);
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
		spin_unlock(&cq->handler_lock);
	}
	return slot;
}
