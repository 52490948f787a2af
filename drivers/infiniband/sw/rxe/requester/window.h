/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * How much may be in flight. Only these functions touch the fields, for the engine's owner.
 *
 * Only a loss shrinks the window, so it holds its own beside TCP. The delay says how
 * it grows: quickly on a short or an empty path, and slowly behind a queue, where each
 * loss wastes all that follows it. PSNs are widened.
 */
#ifndef RXE_REQUESTER_WINDOW_H
#define RXE_REQUESTER_WINDOW_H

#include <linux/log2.h>
#include <linux/minmax.h>

#include "wire/psn.h"

struct rxe_window {
	u32 size;	/* in unacknowledged PSNs */
	u32 usable;	/* that, in whole strides */
	u32 stride;	/* how many packets may go between two that ask for an ACK */
	u32 threshold;	/* up to here it doubles in each round trip */
	u32 earned;	/* PSNs towards its next step */

	u8 credits;	/* for requests that have a response of their own */
	u8 credits_used;

	/* Of the present round and the one before. A round ends when all before it is done. */
	bool in_round;		/* rounds are counted only while there is something to remember */
	bool has_round_end;
	u32 round_end;
	u16 smallest_part[2];	/* 0: no READ was cut */
	bool limited[2];	/* more would have been sent */

	u64 timed_at;		/* when timed_psn left, or 0 */
	u32 timed_psn;
	u32 last_us, base_us;	/* the latest round trip, and the shortest recent one; or 0 */
	unsigned long base_expires;
	unsigned long wary_until;	/* after a loss */
};

/* The credits stay. */
void rxe_window_reset(struct rxe_window *window);
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic);

/* More would have been sent, had there been room. */
static inline void rxe_window_note_limit(struct rxe_window *window)
{
	window->limited[0] = true;
	window->in_round = true;
}

/* How many PSNs may follow the @in_flight ones; 0 if the first @needs_credit and there is none. */
static inline u32 rxe_window_room(struct rxe_window *window, u32 in_flight, bool needs_credit)
{
	/* A request that is sent again takes its credit again. */
	if (!in_flight)
		window->credits_used = 0;
	if (needs_credit && window->credits_used >= window->credits)
		return 0;
	if (likely(in_flight < window->usable))
		return window->usable - in_flight;
	rxe_window_note_limit(window);
	return 0;
}

static inline u32 rxe_window_ack_interval(const struct rxe_window *window)
{
	return window->stride;
}

/* How many of a READ's @left responses to ask for, from its @index on; @again in a retry. */
u32 rxe_window_read_part(struct rxe_window *window, u32 index, u32 left, bool again);

static inline void rxe_window_take_credit(struct rxe_window *window)
{
	window->credits_used++;
}

/* After a retry, a response may end a request that is no longer counted. */
static inline void rxe_window_return_credit(struct rxe_window *window)
{
	window->credits_used -= !!window->credits_used;
}

static inline bool rxe_window_has_credits_out(const struct rxe_window *window)
{
	return window->credits_used;
}

void rxe_window_start_timing(struct rxe_window *window, u32 psn);

/* The PSNs up to @psn have left for the first time, which makes @in_flight of them. */
static inline void rxe_window_on_send(struct rxe_window *window, u32 psn, u32 in_flight)
{
	/* Who sends little does not pay for the clock. */
	if (unlikely(in_flight >= min(window->usable, 8u)) && !window->timed_at)
		rxe_window_start_timing(window, psn);
}

void rxe_window_review(struct rxe_window *window, u32 psns, u32 unacked, u32 sent);

/* The @psns before @unacked have been acknowledged, and those before @sent have been sent. */
static inline void rxe_window_on_progress(struct rxe_window *window, u32 psns, u32 unacked,
					  u32 sent)
{
	if (window->in_round || (window->timed_at && rxe_psn_before(window->timed_psn, unacked)))
		rxe_window_review(window, psns, unacked, sent);
}

/* The requester goes back by @in_flight: the peer showed a loss, is silent, or is busy. */
void rxe_window_on_loss(struct rxe_window *window, u32 in_flight);
void rxe_window_on_silence(struct rxe_window *window, u32 in_flight);
void rxe_window_on_rnr(struct rxe_window *window);

#endif
