/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Decides which batches a NIC may segment.
 *
 * The ICRCs assume that IPv4 IDs rise by one per packet. NICs do not promise that, the one that
 * segments may be another machine's, and some paths drop batches altogether. So a batch is
 * offloaded only if its loss can be repaired: retransmissions travel alone, and so get through.
 *
 * A batch that is larger than any seen to arrive is a trial. While one is out, only a batch of
 * twice its size can be another, and takes its place. After a loss, the sender trusts no size
 * again. If a second loss follows before a batch as large has arrived, the path is barred: none of
 * the hop's senders offloads for a while.
 */
#ifndef RXE_NET_OFFLOAD_H
#define RXE_NET_OFFLOAD_H

#include <linux/jiffies.h>

#include "stats.h"
#include "wire/psn.h"

/* What a hop's senders share. They use no lock: a race costs at most another trial. */
struct rxe_offload_path {
	u64 barred_until;	/* in jiffies */
	u8 bars;		/* in a row */
	bool trial_failed;	/* the latest trial that ended, whichever sender made it */
};

/* One sender's state. Sizes are in bytes, and PSNs are widened. It starts as zeros. */
struct rxe_offload {
	bool allowed;		/* the owner sets this while a loss would be repaired */
	bool used;		/* a batch has been offloaded since the last loss */
	u8 passed_over;		/* batches that were no trial because nothing followed them */
	u32 end;		/* the PSN after the latest offloaded batch */
	u32 proven;		/* the largest batch that has arrived since the last loss */
	u32 trial;		/* the size of the trial that is out, or 0 */
	u32 trial_psn, trial_end;
	u32 lost;		/* if not 0, a batch of this size has yet to clear a loss */
};

/*
 * Whether an RC QP with these attributes can afford a lost batch. It needs one retry for that and
 * one to spare, and a time-out that somebody would wait for: 22 is 17 seconds.
 */
static inline bool rxe_offload_is_affordable(u8 timeout, u8 retry_cnt)
{
	return timeout && timeout <= 22 && retry_cnt >= 2;
}

/* A batch that is about to leave. */
struct rxe_offer {
	u32 size;
	u32 psn, end;		/* its first PSN, and the one after its last */
	bool is_followed;	/* the sender has the next packet at hand */
};

bool rxe_offload_begin_trial(struct rxe_offload *offload, const struct rxe_offer *batch);

/* Whether to offload the batch. If so, it counts as sent. */
static inline bool rxe_offload_take(struct rxe_offload *offload,
				    const struct rxe_offload_path *path,
				    const struct rxe_offer *batch)
{
	if (!offload->allowed || time_before64(get_jiffies_64(), READ_ONCE(path->barred_until)) ||
	    (batch->size > offload->proven && !rxe_offload_begin_trial(offload, batch)))
		return false;
	offload->used = true;
	offload->end = batch->end;
	return true;
}

void rxe_offload_pass_trial(struct rxe_offload *offload, struct rxe_offload_path *path);

/* All packets before @psn have arrived. */
static inline void rxe_offload_arrived(struct rxe_offload *offload, struct rxe_offload_path *path,
				       u32 psn)
{
	if (unlikely(offload->trial) && !rxe_psn_before(psn, offload->trial_end))
		rxe_offload_pass_trial(offload, path);
}

/* The PSNs from @psn to before @end are wanted again, because some were lost. */
void rxe_offload_lost(struct rxe_offload *offload, struct rxe_offload_path *path, u32 psn,
		      u32 end, struct rxe_stats __percpu *stats);

/* Packets will be sent again for another reason, so their arrival will prove nothing. */
static inline void rxe_offload_cancel_trial(struct rxe_offload *offload)
{
	offload->trial = 0;
}

#endif
