/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Rate control for ECN. A congestion notification cuts the rate by a quarter, at most once per
 * epoch of 4 ms. Without notifications, the rate rises until the limit is lifted. The caller
 * provides the locking. Times are in ns.
 */
#ifndef RXE_NET_PACE_H
#define RXE_NET_PACE_H

#include <linux/types.h>

struct rxe_pace {
	u32 rate;	/* in bytes a millisecond; 0 is no limit */
	u64 next;	/* when more may be sent */

	u64 epoch;	/* when the current epoch began */
	u32 bytes;	/* sent in the current epoch */
	u32 last_rate;	/* the measured rate of the previous epoch */
	bool cut;
};

void rxe_pace_sent(struct rxe_pace *pace, u32 bytes, u64 now);
void rxe_pace_slow_down(struct rxe_pace *pace, u64 now);

#endif
