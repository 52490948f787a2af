// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/time64.h>

#include "net/pace.h"

#define EPOCH_MS	4u
#define EPOCH_NS	(EPOCH_MS * NSEC_PER_MSEC)
/* A timer that is this late costs no throughput. */
#define SLACK_NS	(200 * NSEC_PER_USEC)

#define MBIT		125u
#define MIN_RATE	(4 * MBIT)
#define MAX_RATE	(100000 * MBIT)

static void follow_epochs(struct rxe_pace *pace, u64 now)
{
	u64 length = now - pace->epoch;

	if (length < EPOCH_NS)
		return;
	/* Raise the rate for each calm epoch. The additive part lets slow senders catch up. */
	for (u64 calm = div_u64(length, EPOCH_NS) - pace->cut; calm && pace->rate; calm--)
		WRITE_ONCE(pace->rate, pace->rate < MAX_RATE ? pace->rate * 33 / 32 + MBIT : 0);
	pace->last_rate = div64_u64((u64)pace->bytes * NSEC_PER_MSEC, length);
	pace->epoch = now;
	pace->bytes = 0;
	pace->cut = false;
}

void rxe_pace_sent(struct rxe_pace *pace, u32 bytes, u64 now)
{
	follow_epochs(pace, now);
	pace->bytes += bytes;
	/*
	 * A stuck hop admits packets regardless of the rate. The clamp keeps those from building up
	 * a long wait.
	 */
	if (pace->rate)
		pace->next = clamp_t(u64, pace->next, now - SLACK_NS, now + EPOCH_NS) +
			     div_u64((u64)bytes * NSEC_PER_MSEC, pace->rate);
}

void rxe_pace_slow_down(struct rxe_pace *pace, u64 now)
{
	u32 used;

	follow_epochs(pace, now);
	if (pace->cut)
		return;
	used = max(pace->last_rate, pace->bytes / EPOCH_MS);
	WRITE_ONCE(pace->rate, max(min_not_zero(pace->rate, used) / 4 * 3, MIN_RATE));
	pace->cut = true;
}
