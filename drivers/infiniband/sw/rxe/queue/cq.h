/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Completion queues, as the engines fill them. */
#ifndef RXE_QUEUE_CQ_H
#define RXE_QUEUE_CQ_H

#include "abi/ring.h"

struct rxe_cq {
	struct ib_cq ibcq;
	spinlock_t lock;	/* guards the ring and the two fields after it */
	struct rxe_ring ring;	/* of ib_uverbs_wc for a user, else of ib_wc */
	u8 armed;		/* IB_CQ_SOLICITED, IB_CQ_NEXT_COMP */
	bool overflowed;
	u32 holding_qpn;	/* the last QP whose doorbell began to hold requests, or 0 */
	spinlock_t handler_lock; /* a CQ's handler never runs twice at once */
};

static inline struct rxe_cq *to_rxe_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct rxe_cq, ibcq);
}

static inline bool rxe_cq_has_entries(struct rxe_cq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	return rxe_ring_unconsumed(&cq->ring);
}

/*
 * Adds a completion, or reports an overflow and returns false. It runs the handler if the
 * CQ is armed. Only engines call this, so no handler runs in the call chain of a verb.
 */
bool rxe_cq_push(struct rxe_cq *cq, const struct ib_wc *wc, bool solicited);
/* Only raises the event. */
void rxe_cq_report_overflow(struct rxe_cq *cq);

#endif
