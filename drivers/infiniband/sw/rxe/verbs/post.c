// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Posting. A user has filled the ring already and only rings the doorbell. For
 * a kernel consumer, in any context, we fill it as the provider would.
 *
 * @bad is written only on failure: RDS and NFS preset it, and read it after a success.
 */
#include "verbs/objects.h"

static_assert(sizeof(struct ib_sge) == sizeof(struct rxe_sge));

static int encode_target(struct rxe_send_wr *to, const struct ib_send_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_RDMA_READ_WITH_INV:
		to->ex.invalidate_rkey = wr->num_sge ? wr->sg_list[0].lkey : 0;
		fallthrough;
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		to->wr.rdma.remote_addr = rdma_wr(wr)->remote_addr;
		to->wr.rdma.rkey = rdma_wr(wr)->rkey;
		return 0;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		to->wr.atomic.remote_addr = atomic_wr(wr)->remote_addr;
		to->wr.atomic.compare_add = atomic_wr(wr)->compare_add;
		to->wr.atomic.swap = atomic_wr(wr)->swap;
		to->wr.atomic.rkey = atomic_wr(wr)->rkey;
		return 0;
	case IB_WR_REG_MR:
		to->opcode = RXE_WR_FAST_REGISTER;
		to->wr.mw.addr = reg_wr(wr)->mr->iova;
		to->wr.mw.length = reg_wr(wr)->mr->length;
		to->wr.mw.mw_rkey = reg_wr(wr)->mr->rkey;
		to->wr.mw.rkey = reg_wr(wr)->key;
		to->wr.mw.access = reg_wr(wr)->access;
		return 0;
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
	case IB_WR_LOCAL_INV:
		return 0;
	default:
		return -EINVAL;
	}
}

static int encode_inline(struct rxe_send_wqe *slot, const struct ib_send_wr *wr, u32 room)
{
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > room - slot->dma.length)
			return -EINVAL;
		memcpy(slot->dma.inline_data + slot->dma.length, (void *)(uintptr_t)sge->addr,
		       sge->length);
		slot->dma.length += sge->length;
	}
	return 0;
}

static int enqueue_send(struct rxe_send_queue *queue, const struct ib_send_wr *wr)
{
	struct rxe_send_wqe *slot = rxe_ring_free_slot(&queue->ring);
	bool has_data = wr->opcode != IB_WR_REG_MR && wr->opcode != IB_WR_LOCAL_INV;
	int err;

	if (!slot)
		return -ENOMEM;
	if (has_data && (u32)wr->num_sge > queue->limits.max_sge)
		return -EINVAL;
	slot->wr.wr_id = wr->wr_id;
	slot->wr.opcode = wr->opcode;
	slot->wr.send_flags = wr->send_flags;
	slot->wr.ex.invalidate_rkey = wr->ex.invalidate_rkey;
	slot->dma.length = 0;
	slot->dma.num_sge = has_data ? wr->num_sge : 0;

	err = encode_target(&slot->wr, wr);
	if (queue->limits.service == RXE_UD &&
	    (wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_SEND_WITH_IMM)) {
		slot->wr.wr.ud.remote_qpn = ud_wr(wr)->remote_qpn;
		slot->wr.wr.ud.remote_qkey = ud_wr(wr)->remote_qkey;
		slot->wr.wr.ud.ah_num = to_rxe_ah(ud_wr(wr)->ah)->number;
	}
	if (!err && has_data && wr->send_flags & IB_SEND_INLINE)
		err = encode_inline(slot, wr, queue->limits.max_inline);
	else if (slot->dma.num_sge)
		memcpy(slot->dma.sge, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	if (!err)
		rxe_ring_stage(&queue->ring);
	return err;
}

static noinline __cold int refuse_post(struct rxe_verbs_qp *vqp, enum rxe_op verb, int err,
				       bool is_early)
{
	return rxe_qp_refuse(vqp->qp, verb, err,
			     is_early ? RXE_FACTS(not_ready_to_send, rxe_qp_state(vqp->qp)) :
					RXE_FACTS(verb_failed));
}

static int post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	bool user = !vqp->send_queue.limits.kernel;
	int err = 0;

	if (user && !wr)
		return rxe_qp_ring_doorbell(vqp->qp);
	if (user || rxe_qp_state(vqp->qp) < IB_QPS_RTS) {
		*bad = wr;
		return refuse_post(vqp, RXE_OP_post_send, -EINVAL, !user);
	}
	/* A completion lets the consumer reuse its requests, so none may run until all are read. */
	scoped_guard(spinlock_irqsave, &vqp->send_queue.posting) {
		while (wr && !(err = enqueue_send(&vqp->send_queue, wr)))
			wr = wr->next;
		if (err)
			*bad = wr;
		rxe_ring_publish(&vqp->send_queue.ring);
	}
	rxe_qp_sends_posted(vqp->qp);
	return err ? refuse_post(vqp, RXE_OP_post_send, err, false) : 0;
}

static int enqueue_recv(struct rxe_recv_queue *queue, const struct ib_recv_wr *wr)
{
	struct rxe_recv_wqe *slot = rxe_ring_free_slot(&queue->ring);

	if (!slot)
		return -ENOMEM;
	if ((u32)wr->num_sge > queue->max_sge)
		return -EINVAL;
	slot->wr_id = wr->wr_id;
	slot->dma.num_sge = wr->num_sge;
	if (wr->num_sge)
		memcpy(slot->dma.sge, wr->sg_list, wr->num_sge * sizeof(*wr->sg_list));
	rxe_ring_produce(&queue->ring);
	return 0;
}

static int enqueue_recvs(struct rxe_recv_queue *queue, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	guard(spinlock_irqsave)(&queue->lock);
	for (; wr; wr = wr->next) {
		int err = enqueue_recv(queue, wr);

		if (err) {
			*bad = wr;
			return err;
		}
	}
	return 0;
}

static int post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	int err;

	if (ibqp->srq || rxe_qp_state(vqp->qp) == IB_QPS_RESET) {
		*bad = wr;
		return refuse_post(vqp, RXE_OP_post_recv, -EINVAL, !ibqp->srq);
	}
	err = enqueue_recvs(&vqp->own_queue, wr, bad);
	rxe_qp_recvs_posted(vqp->qp);
	return err ? refuse_post(vqp, RXE_OP_post_recv, err, false) : 0;
}

static int post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad)
{
	return rxe_refuse_if(RXE_CALL(ibsrq->device, post_recv, false),
			     enqueue_recvs(&to_rxe_srq(ibsrq)->queue, wr, bad));
}

const struct ib_device_ops rxe_post_ops = {
	.post_send = post_send,
	.post_recv = post_recv,
	.post_srq_recv = post_srq_recv,
};
