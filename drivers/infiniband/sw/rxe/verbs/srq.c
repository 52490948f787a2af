// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Shared receive queues. */
#include "verbs/objects.h"
#include "verbs/ring.h"

static int destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	rxe_ring_destroy(&to_rxe_srq(ibsrq)->queue.ring);
	rxe_dismiss(ibsrq->device, RXE_OBJECT_SRQ);
	return 0;
}

static int create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	const struct rxe_call *call = RXE_CALL(ibsrq->device, create_srq, udata);
	struct rxe_recv_queue *queue = &to_rxe_srq(ibsrq)->queue;
	struct rxe_limits limits = rxe_limits_of(call);
	struct rxe_create_srq_resp response = {};
	struct ib_srq_attr *attr = &init->attr;
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, init->srq_type));
	err = rxe_check_limit(call, RXE_LIMIT_WR, attr->max_wr, 1, limits.wr) ?:
	      rxe_check_limit(call, RXE_LIMIT_SGE, attr->max_sge, 0,
			      min_t(u32, limits.sge, RXE_MAX_SRQ_SGE)) ?:
	      rxe_admit(call, RXE_OBJECT_SRQ);
	if (err)
		return err;

	spin_lock_init(&queue->lock);
	queue->srq = ibsrq;
	queue->limit = attr->srq_limit;
	queue->max_sge = max(attr->max_sge, 1u);
	err = rxe_ring_create(&queue->ring, attr->max_wr, rxe_recv_slot_size(queue->max_sge), udata,
			      &response.mi) ?: rxe_reply(udata, &response, sizeof(response));
	if (err)
		destroy_srq(ibsrq, udata);
	attr->max_wr = queue->ring.mask;
	attr->max_sge = queue->max_sge;
	return rxe_refuse_if(call, err);
}

/* This verb has no response, so the provider says where it wants the new ring's place. */
static int tell_provider(struct ib_udata *udata, const struct mminfo *info)
{
	struct rxe_modify_srq_cmd command;

	if (udata->inlen < sizeof(command))
		return -EINVAL;
	if (ib_copy_from_udata(&command, udata, sizeof(command)) ||
	    copy_to_user(u64_to_user_ptr(command.mmap_info_addr), info, sizeof(*info)))
		return -EFAULT;
	return 0;
}

static int resize_srq(struct rxe_recv_queue *queue, u32 entries, struct ib_udata *udata)
{
	struct rxe_ring fresh;
	struct mminfo info;
	int err = rxe_ring_create(&fresh, entries, rxe_recv_slot_size(queue->max_sge), udata,
				  &info);

	if (!err && udata)
		err = tell_provider(udata, &info);
	if (!err) {
		u32 posted;

		guard(spinlock_irq)(&queue->lock);
		posted = rxe_ring_filled(&queue->ring);
		if (posted <= entries)
			rxe_ring_replace(&queue->ring, &fresh, queue->ring.consumed, posted);
		else
			err = -EBUSY;
	}
	rxe_ring_destroy(&fresh);
	return err;
}

static int query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct rxe_recv_queue *queue = &to_rxe_srq(ibsrq)->queue;

	guard(spinlock_irqsave)(&queue->lock);
	attr->max_wr = queue->ring.mask;
	attr->max_sge = queue->max_sge;
	attr->srq_limit = queue->limit;
	return 0;
}

static int modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	const struct rxe_call *call = RXE_CALL(ibsrq->device, modify_srq, udata);
	struct rxe_recv_queue *queue = &to_rxe_srq(ibsrq)->queue;
	struct ib_srq_attr wanted;
	int err = 0;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, mask));
	if (mask & IB_SRQ_MAX_WR &&
	    rxe_check_limit(call, RXE_LIMIT_WR, attr->max_wr, 1, rxe_limits_of(call).wr))
		return -EINVAL;
	query_srq(ibsrq, &wanted);
	if (mask & IB_SRQ_MAX_WR)
		wanted.max_wr = attr->max_wr;
	if (mask & IB_SRQ_LIMIT)
		wanted.srq_limit = attr->srq_limit;
	err = rxe_check_limit(call, RXE_LIMIT_SRQ_LIMIT, wanted.srq_limit, 0, wanted.max_wr) ?:
	      rxe_check_orders(call);
	if (err)
		return err;

	if (mask & IB_SRQ_MAX_WR)
		err = resize_srq(queue, wanted.max_wr, udata);
	if (!err && mask & IB_SRQ_LIMIT) {
		guard(spinlock_irqsave)(&queue->lock);
		queue->limit = wanted.srq_limit;
	}
	return err == -EBUSY ? rxe_refuse(call, -EINVAL, RXE_FACTS(in_use)) : rxe_refuse_if(call, err);
}

const struct ib_device_ops rxe_srq_ops = {
	.create_srq = create_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	.destroy_srq = destroy_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, rxe_srq, ibsrq),
};
