// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue/recv.h"
#include "abi/wqe.h"

static void decode_recv(struct rxe_recv *recv, const struct rxe_recv_wqe *slot, u32 max_sge)
{
	u32 num_sge = READ_ONCE(slot->dma.num_sge);

	recv->id = READ_ONCE(slot->wr_id);
	recv->malformed = num_sge > max_sge;
	recv->length = recv->malformed ? 0 : rxe_sges_decode(recv->sges, slot->dma.sge, num_sge);
}

static void report_limit(struct ib_srq *srq)
{
	struct ib_event event = {
		.device = srq->device,
		.element.srq = srq,
		.event = IB_EVENT_SRQ_LIMIT_REACHED,
	};

	if (srq->event_handler)
		srq->event_handler(&event, srq->srq_context);
}

int rxe_recv_take_for(struct rxe_recv_queue *queue, struct rxe_recv *recv, u32 size)
{
	bool below_limit = false;
	unsigned long flags;
	int err = -ENOENT;
	u32 filled;

	spin_lock_irqsave(&queue->lock, flags);
	filled = rxe_ring_filled(&queue->ring);
	if (filled) {
		decode_recv(recv, rxe_ring_slot(&queue->ring, queue->ring.consumed),
			    queue->max_sge);
		/* A malformed one is taken, so that it completes with its error. */
		err = recv->malformed || size <= recv->length ? 0 : -EMSGSIZE;
	}
	if (!err) {
		rxe_ring_consume(&queue->ring, 1);
		below_limit = filled - 1 < queue->limit;
		if (below_limit)
			queue->limit = 0;
	}
	spin_unlock_irqrestore(&queue->lock, flags);

	if (below_limit)
		report_limit(queue->srq);
	return err;
}
