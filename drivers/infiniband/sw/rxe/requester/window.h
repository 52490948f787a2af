/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The congestion window: how many packets may be in flight. Only the engine's owner calls these
 * functions, and nothing else touches the fields.
 *
 * Only a loss shrinks the window, so a QP competes fairly with TCP. The round-trip time decides how
 * the window grows: quickly on a short or idle path, and slowly on a congested one, where go-back-N
 * resends everything after a lost packet. PSNs here are widened to 32 bits.
 */
#ifndef RXE_REQUESTER_WINDOW_H
#define RXE_REQUESTER_WINDOW_H

#include <linux/log2.h>
#include <linux/minmax.h>

#include "wire/psn.h"

struct rxe_window {
	u32 size;	/* in unacknowledged PSNs */
	u32 usable;	/* size, rounded down to whole strides */
	u32 stride;	/* the number of packets per ACK request */
	u32 threshold;	/* slow start: below this, size doubles each round trip */
	u32 earned;	/* PSNs acknowledged towards the next increase */

	u8 credits;	/* the most READs, atomics and FLUSHes in flight */
	u8 credits_used;

	/*
	 * A round is about one round trip: it ends when the PSNs before round_end are acknowledged.
	 * In the arrays, [0] is the current round and [1] the previous one.
	 */
	bool in_round;		/* false while the arrays are empty, to save work */
	bool has_round_end;
	u32 round_end;
	u16 smallest_part[2];	/* the smallest READ part in PSNs, or 0 if none */
	bool limited[2];	/* the window kept the QP from sending more */

	u64 timed_at;		/* when timed_psn left, or 0 */
	u32 timed_psn;
	u32 last_us, base_us;	/* the latest round trip, and the shortest recent one; or 0 */
	unsigned long base_expires;
	unsigned long recent_loss_until;	/* until then, the latest loss counts as recent */
};

/* Resets everything but the number of credits. */
void rxe_window_reset(struct rxe_window *window);
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic);

/* Records that the window has limited the QP, which is the usual reason to grow it. */
static inline void rxe_window_note_limit(struct rxe_window *window)
{
	window->limited[0] = true;
	window->in_round = true;
}

/* How many more PSNs may be sent. 0 if the next request @needs_credit and none is free. */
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

/* Call it after first sending the PSNs up to @psn. @in_flight includes them. */
static inline void rxe_window_on_send(struct rxe_window *window, u32 psn, u32 in_flight)
{
	/* Reading the clock is costly, so a QP with few packets in flight measures nothing. */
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

/* Call one before resending @in_flight PSNs: after a loss, a time-out or an RNR NAK. */
void rxe_window_on_loss(struct rxe_window *window, u32 in_flight);
void rxe_window_on_silence(struct rxe_window *window, u32 in_flight);
void rxe_window_on_rnr(struct rxe_window *window);

#endif
