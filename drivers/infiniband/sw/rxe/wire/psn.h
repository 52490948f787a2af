/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Packet sequence numbers. The engines count in 32 bits and the wire carries
 * the low 24, so a PSN is widened on arrival and then compared like jiffies.
 */
#ifndef RXE_WIRE_PSN_H
#define RXE_WIRE_PSN_H

#include <linux/types.h>

/* The number within 2^23 of @near whose low 24 bits are those of @wire. */
static inline u32 rxe_psn_widen(u32 wire, u32 near)
{
	return near + ((s32)((wire - near) << 8) >> 8);
}

static inline bool rxe_psn_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* How many PSNs a message takes. An empty one takes one too. */
static inline u32 rxe_psn_count(u32 length, unsigned int mtu_shift)
{
	return length ? ((length - 1) >> mtu_shift) + 1 : 1;
}

#endif
