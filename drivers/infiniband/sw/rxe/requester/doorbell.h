/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A user's doorbell. It runs the send engine at once, unless the user is posting
 * small requests back to back without waiting for them. Those are held for a
 * moment, so that they cross the network stack together.
 */
#ifndef RXE_REQUESTER_DOORBELL_H
#define RXE_REQUESTER_DOORBELL_H

#include <linux/hrtimer.h>

/* A request of more packets than this fills batches by itself. */
#define RXE_SMALL_REQUEST 8

/* Several threads may ring at once. A race can change when requests leave, not whether. */
struct rxe_doorbell {
	struct hrtimer timer;
	u64 last;	/* when the previous ring returned */
	int streak;	/* of rings back to back; below 0 after holding was in vain */
	u32 held;
	u32 back_off;
	bool paid_off;	/* the last hold did, so the next needs no streak */
	bool saw_large, saw_unsignalled;
};

void rxe_doorbell_init(struct rxe_doorbell *bell);

/* The engine's owner has fetched a request of this many packets. */
static inline void rxe_doorbell_note(struct rxe_doorbell *bell, u32 packets, bool signalled)
{
	if (packets > RXE_SMALL_REQUEST)
		WRITE_ONCE(bell->saw_large, true);
	WRITE_ONCE(bell->saw_unsignalled, !signalled);
}

#endif
