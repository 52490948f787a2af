// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/jiffies.h>
#include <linux/ktime.h>

#include "requester/window.h"

#define MIN_SIZE	4u
#define MIN_SHORT_SIZE	16u	/* on a short path */
#define FIRST_SIZE	256u
#define MAX_SIZE	4096u
#define MAX_STRIDE	64u
/*
 * The window grows by one for each window's worth of acknowledged PSNs, but needs at least
 * MIN_STEP_COST of them. On a short or idle path it needs only QUICK_STEP_COST.
 */
#define MIN_STEP_COST	16u
#define QUICK_STEP_COST	4u

/* A path with a round-trip time up to this counts as short: it has no significant queue. */
#define SHORT_US	1000u
#define BURST_US	250u
/*
 * A QP that starts while the path is congested measures too high a base round-trip time, and so
 * sees no queue. A loss does show the congestion, so the QP is cautious for this long after one.
 */
#define RECENT_LOSS_TIME	(2 * HZ)
#define BASE_LIFETIME	(10 * HZ)

static bool lost_recently(const struct rxe_window *window)
{
	return time_before(jiffies, window->recent_loss_until);
}

static void resize_window(struct rxe_window *window, u32 size)
{
	u32 strides = 4;

	/*
	 * Each ACK releases a stride of packets as one burst, and a full queue drops bursts first.
	 * So use smaller strides after a loss.
	 */
	if (lost_recently(window))
		strides = max(strides, window->last_us / BURST_US);
	window->size = clamp(size, MIN_SIZE, MAX_SIZE);
	window->stride = rounddown_pow_of_two(clamp(window->size / strides, 2u, MAX_STRIDE));
	window->usable = round_down(window->size, window->stride);
}

void rxe_window_reset(struct rxe_window *window)
{
	*window = (struct rxe_window){
		.threshold = FIRST_SIZE,
		.credits = window->credits,
		.recent_loss_until = jiffies,
	};
	resize_window(window, FIRST_SIZE);
}

/* With no credit, a READ would wait for ever. Allow one, and let the responder refuse it. */
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic)
{
	window->credits = max_rd_atomic ?: 1;
}

/* The size of a READ's parts, such that one part per credit fills the window. */
static u32 wanted_part(const struct rxe_window *window)
{
	u32 share = window->size / window->credits;

	/*
	 * The caller rounds down to a power of two, so double the share to make up for that. Not so
	 * with few credits, or after a loss, since a part's responses arrive as one burst.
	 */
	return window->credits < 4 || lost_recently(window) ? share : 2 * share;
}

/*
 * A long READ is requested in parts, since nothing else paces its responses. A responder replays a
 * duplicate only if it lies within one earlier request. So parts are aligned powers of two, and a
 * retry's parts are no larger than any part that may still be in flight.
 */
u32 rxe_window_read_part(struct rxe_window *window, u32 index, u32 left, bool again)
{
	u32 least = window->stride < MAX_STRIDE ? window->stride : 2 * MAX_STRIDE;
	u16 part = rounddown_pow_of_two(max(wanted_part(window), least));
	u32 psns;

	if (again)
		part = min_not_zero(part, min_not_zero(window->smallest_part[0],
						       window->smallest_part[1]));
	window->smallest_part[0] = min_not_zero(window->smallest_part[0], part);
	psns = part - (index & (part - 1));
	window->limited[0] |= psns < left;
	window->in_round = true;
	return min(psns, left);
}

void rxe_window_start_timing(struct rxe_window *window, u32 psn)
{
	window->timed_at = ktime_get_ns();
	window->timed_psn = psn;
}

static void end_timing(struct rxe_window *window)
{
	u64 us = div_u64(ktime_get_ns() - window->timed_at, NSEC_PER_USEC);

	window->timed_at = 0;
	window->last_us = clamp_t(u64, us, 1, U32_MAX);
	if (!window->base_us || window->last_us <= window->base_us ||
	    time_after(jiffies, window->base_expires)) {
		window->base_us = window->last_us;
		window->base_expires = jiffies + BASE_LIFETIME;
	}
}

static bool is_short(const struct rxe_window *window)
{
	return window->last_us && window->last_us <= SHORT_US;
}

static void grow_window(struct rxe_window *window, u32 psns)
{
	u32 queue_us = window->last_us - window->base_us, cost = max(window->size, MIN_STEP_COST);

	if (window->size < window->threshold) {
		resize_window(window, min(window->size + psns, window->threshold));
		return;
	}
	/*
	 * Stop growing once FIRST_SIZE packets are queued on the path: more would only add delay.
	 */
	if ((u64)window->size * queue_us >= (u64)FIRST_SIZE * window->last_us)
		return;
	if (is_short(window) || (queue_us <= window->base_us / 4 && !lost_recently(window)))
		cost = QUICK_STEP_COST;
	window->earned += psns;
	resize_window(window, window->size + window->earned / cost);
	window->earned %= cost;
}

/*
 * On a short path, a single batch can fill the window. If that batch or its ACK is lost, no later
 * packet reveals the loss, and the QP waits for its time-out. So a small window keeps growing
 * there.
 */
static bool lacks_headroom(const struct rxe_window *window)
{
	return window->size < FIRST_SIZE && is_short(window) && lost_recently(window);
}

void rxe_window_review(struct rxe_window *window, u32 psns, u32 unacked, u32 sent)
{
	if (window->timed_at && rxe_psn_before(window->timed_psn, unacked))
		end_timing(window);
	if (window->limited[0] || window->limited[1] || lacks_headroom(window))
		grow_window(window, psns);
	if (window->has_round_end && rxe_psn_before(unacked, window->round_end))
		return;
	window->smallest_part[1] = window->smallest_part[0];
	window->smallest_part[0] = 0;
	window->limited[1] = window->limited[0];
	window->limited[0] = false;
	window->round_end = sent;
	window->has_round_end = window->smallest_part[1] || window->limited[1];
	window->in_round = window->has_round_end;
}

static void restart_window(struct rxe_window *window, u32 size)
{
	/* Karn's rule: after a resend, an ACK could be for either copy, so drop the RTT sample. */
	window->timed_at = 0;
	window->earned = 0;
	resize_window(window, size);
}

static void lower_threshold(struct rxe_window *window, u32 in_flight)
{
	u32 safe = min(in_flight, window->size) * 7 / 10;

	/* During slow start little is in flight, so a loss cuts the threshold by at most 30%. */
	if (window->size < window->threshold)
		safe = max(safe, window->threshold * 7 / 10);
	window->threshold = max(safe, is_short(window) ? MIN_SHORT_SIZE : MIN_SIZE);
	window->recent_loss_until = jiffies + RECENT_LOSS_TIME;
}

/*
 * After a loss, a long path's queue is still full of packets that the peer will discard. A burst
 * would be dropped behind them, so restart from the smallest window.
 */
void rxe_window_on_loss(struct rxe_window *window, u32 in_flight)
{
	lower_threshold(window, in_flight);
	restart_window(window, is_short(window) ? window->threshold : MIN_SIZE);
}

void rxe_window_on_silence(struct rxe_window *window, u32 in_flight)
{
	lower_threshold(window, in_flight);
	restart_window(window, MIN_SIZE);
}

void rxe_window_on_rnr(struct rxe_window *window)
{
	restart_window(window, min(window->size, MIN_SHORT_SIZE));
}
