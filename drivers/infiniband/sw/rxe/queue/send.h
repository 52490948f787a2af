/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A QP's send queue. A user or a kernel consumer fills it, and the requester empties it. */
#ifndef RXE_QUEUE_SEND_H
#define RXE_QUEUE_SEND_H

#include "abi/ring.h"
#include "abi/wqe.h"

/* Time-outs in a row double, up to this factor, which is the most that IBA allows. */
#define RXE_MAX_BACK_OFF 4

struct rxe_send_queue {
	struct rxe_ring ring;
	struct rxe_wr_limits limits;
	bool signal_all;
	spinlock_t posting;	/* guards the ring's producer, in the kernel */
};

#endif
