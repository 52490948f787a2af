/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Receive queues, a QP's own or shared. */
#ifndef RXE_QUEUE_RECV_H
#define RXE_QUEUE_RECV_H

#include "abi/ring.h"

struct rxe_recv_queue {
	spinlock_t lock;	/* guards the ring and the limit */
	struct rxe_ring ring;
	u32 limit;		/* of an SRQ: fewer receives than this raise its event */
	u32 max_sge;
	struct ib_srq *srq;
};

/* The kernel's copy of a receive. */
struct rxe_recv {
	u64 id;
	u64 length;
	bool malformed;
	struct rxe_sge sges[];
};

/*
 * Moves the oldest receive into @recv, which has room for max_sge entries. Returns
 * -ENOENT if there is none, and -EMSGSIZE, leaving it queued, if @size bytes do
 * not fit in it. An engine calls it. It takes the queue's lock, and may raise an SRQ's event.
 */
int rxe_recv_take_for(struct rxe_recv_queue *queue, struct rxe_recv *recv, u32 size);

/* The same, whatever its size. False if there is none. */
static inline bool rxe_recv_take(struct rxe_recv_queue *queue, struct rxe_recv *recv)
{
	return !rxe_recv_take_for(queue, recv, 0);
}

#endif
