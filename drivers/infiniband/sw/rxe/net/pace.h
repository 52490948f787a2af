/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The rate that congestion notifications allow. They cut it by a quarter, once in an
 * epoch; without them it climbs until it is no limit. The caller locks. Times are in ns.
 */
#ifndef RXE_NET_PACE_H
#define RXE_NET_PACE_H

#include <linux/types.h>

struct rxe_pace {
	u32 rate;	/* in bytes a millisecond; 0 is no limit */
	u64 next;	/* when more may be sent */

	u64 epoch;	/* when the present one began */
	u32 bytes;	/* sent in it */
	u32 last_rate;	/* what was sent in the one before */
	bool cut;
};

void rxe_pace_sent(struct rxe_pace *pace, u32 bytes, u64 now);
void rxe_pace_slow_down(struct rxe_pace *pace, u64 now);

#endif
