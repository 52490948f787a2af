// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "net/offload.h"

/* A path may mend, but each new trial may cost a time-out. So bars grow, to about an hour. */
#define FIRST_BAR	(60 * HZ)
#define MAX_DOUBLINGS	6

/*
 * The packet behind a lost batch reveals the loss at once; without one, it takes a time-out. So a
 * first trial waits for a batch that is followed, but passes over at most this many others.
 */
#define MAX_PASSED_OVER	16

bool rxe_offload_begin_trial(struct rxe_offload *offload, const struct rxe_offer *batch)
{
	/* A message starts with a short batch. Its long one need not wait for that one's verdict. */
	if (batch->size < 2 * offload->trial)
		return false;
	if (!offload->proven && !batch->is_followed &&
	    (offload->trial || offload->passed_over++ < MAX_PASSED_OVER))
		return false;
	if (!offload->trial)
		offload->trial_psn = batch->psn;
	offload->trial = batch->size;
	offload->trial_end = batch->end;
	offload->passed_over = 0;
	return true;
}

void rxe_offload_pass_trial(struct rxe_offload *offload, struct rxe_offload_path *path)
{
	offload->proven = offload->trial;
	offload->trial = 0;
	/* A path may pass small batches, and lose large ones. */
	if (offload->proven < offload->lost)
		return;
	if (offload->lost)
		WRITE_ONCE(path->bars, 0);
	offload->lost = 0;
	WRITE_ONCE(path->trial_failed, false);
}

static void bar_path(struct rxe_offload_path *path, struct rxe_stats __percpu *stats)
{
	u8 bars = READ_ONCE(path->bars);
	u64 now = get_jiffies_64();

	if (time_before64(now, READ_ONCE(path->barred_until)))
		return;
	WRITE_ONCE(path->barred_until, now + ((u64)FIRST_BAR << bars));
	WRITE_ONCE(path->bars, min(bars + 1, MAX_DOUBLINGS));
	rxe_count(stats, offload_fallbacks);
}

void rxe_offload_lost(struct rxe_offload *offload, struct rxe_offload_path *path, u32 psn,
		      u32 end, struct rxe_stats __percpu *stats)
{
	if (!offload->used || !rxe_psn_before(psn, offload->end))
		return;
	/* With nothing proven, only the trial is out. What precedes it was not offloaded. */
	if (!offload->proven && !rxe_psn_before(offload->trial_psn, end))
		return;
	if (offload->lost || (offload->trial && READ_ONCE(path->trial_failed)))
		bar_path(path, stats);
	if (offload->trial)
		WRITE_ONCE(path->trial_failed, true);
	/* If only proven sizes were out, any batch that arrives shows that the loss was chance. */
	offload->lost = offload->trial ?: 1;
	offload->used = false;
	offload->proven = 0;
	offload->trial = 0;
}
