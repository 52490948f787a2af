// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Completion queues. */
#include <compat/kernel.h>

#include "queue/cq.h"
#include "verbs/refuse.h"
#include "verbs/ring.h"

static int create_ring(const struct rxe_call *call, struct rxe_ring *ring, u32 entries,
		       struct ib_udata *udata)
{
	struct rxe_create_cq_resp response;
	int err = rxe_check_limit(call, RXE_LIMIT_CQE, entries, 1,
				  to_rxe_device(call->ibdev)->max_cqe);

	if (err)
		return err;
	err = rxe_ring_create(ring, entries,
			      udata ? sizeof(struct ib_uverbs_wc) : sizeof(struct ib_wc), udata,
			      &response.mi) ?: rxe_reply(udata, &response, sizeof(response));
	if (err)
		rxe_ring_destroy(ring);
	return rxe_refuse_if(call, err);
}

static int create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		     RXE_CREATE_CQ_DATA *data)
{
	struct ib_udata *udata = rxe_create_cq_udata(data);
	const struct rxe_call *call = RXE_CALL(ibcq->device, create_cq, udata);
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	int err;

	if (attr->flags)
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, attr->flags));
	err = rxe_admit(call, RXE_OBJECT_CQ);
	if (err)
		return err;
	spin_lock_init(&cq->lock);
	spin_lock_init(&cq->handler_lock);
	err = create_ring(call, &cq->ring, attr->cqe, udata);
	if (err)
		rxe_dismiss(ibcq->device, RXE_OBJECT_CQ);
	ibcq->cqe = cq->ring.mask;
	return err;
}

static int resize_cq(struct ib_cq *ibcq, RXE_RESIZE_CQ_COUNT entries, struct ib_udata *udata)
{
	const struct rxe_call *call = RXE_CALL(ibcq->device, resize_cq, udata);
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	struct rxe_ring fresh;
	u32 pending;
	int err = rxe_check_orders(call) ?: create_ring(call, &fresh, entries, udata);

	if (err)
		return err;
	spin_lock_irq(&cq->lock);
	pending = rxe_ring_unconsumed(&cq->ring);
	if (pending <= (u32)entries)
		rxe_ring_replace(&cq->ring, &fresh, cq->ring.produced - pending, pending);
	ibcq->cqe = cq->ring.mask;
	spin_unlock_irq(&cq->lock);

	rxe_ring_destroy(&fresh);
	if (pending > (u32)entries)
		return rxe_refuse(call, -EINVAL, RXE_FACTS(in_use));
	return 0;
}

static int destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	rxe_ring_destroy(&to_rxe_cq(ibcq)->ring);
	rxe_dismiss(ibcq->device, RXE_OBJECT_CQ);
	return 0;
}

/* For kernel consumers. The provider polls a user's ring itself. */
static int poll_cq(struct ib_cq *ibcq, int room, struct ib_wc *wc)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	int count;

	guard(spinlock_irqsave)(&cq->lock);
	count = min_t(int, room, rxe_ring_filled(&cq->ring));
	for (int i = 0; i < count; i++)
		wc[i] = *(struct ib_wc *)rxe_ring_slot(&cq->ring, cq->ring.consumed + i);
	rxe_ring_consume(&cq->ring, count);
	return count;
}

static int req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	unsigned long irq;
	bool missed;

	spin_lock_irqsave(&cq->lock, irq);
	cq->armed |= flags & IB_CQ_SOLICITED_MASK;
	missed = flags & IB_CQ_REPORT_MISSED_EVENTS && rxe_ring_unconsumed(&cq->ring);
	spin_unlock_irqrestore(&cq->lock, irq);
	rxe_qp_table_end_hold(&to_rxe_device(ibcq->device)->qps, cq);
	return missed;
}

const struct ib_device_ops rxe_cq_ops = {
	.create_cq = create_cq,
	.RXE_RESIZE_CQ = resize_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, rxe_cq, ibcq),
};
