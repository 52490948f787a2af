// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/jiffies.h>
#include <linux/ktime.h>

#include "requester/window.h"

#define MIN_SIZE	4u
#define MIN_SHORT_SIZE	16u	/* on a short path */
#define FIRST_SIZE	256u
#define MAX_SIZE	4096u
#define MAX_STRIDE	64u
/* Behind a queue, a small window grows by one for this many PSNs, not for each round trip. */
#define MIN_STEP_COST	16u
#define QUICK_STEP_COST	4u

/* A round trip this short has no queue in it that matters. */
#define SHORT_US	1000u
#define BURST_US	250u
/* Whoever starts behind a queue takes it for the path's length. Only losses show it. */
#define WARY_TIME	(2 * HZ)
#define BASE_LIFETIME	(10 * HZ)

static bool is_wary(const struct rxe_window *window)
{
	return time_before(jiffies, window->wary_until);
}

static void resize_window(struct rxe_window *window, u32 size)
{
	u32 strides = 4;

	/* Each ACK lets a stride go at once, and a full queue drops from whoever sends bursts. */
	if (is_wary(window))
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
		.wary_until = jiffies,
	};
	resize_window(window, FIRST_SIZE);
}

/* With none, a request would wait for ever. Let the responder refuse it. */
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic)
{
	window->credits = max_rd_atomic ?: 1;
}

/* The credits should fill the window, with at least two parts if there are two. */
static u32 wanted_part(const struct rxe_window *window)
{
	u32 share = window->size / window->credits;

	/* It will be rounded down. A part comes as a burst, so after a loss let it be too small. */
	return window->credits < 4 || is_wary(window) ? share : 2 * share;
}

/*
 * Nothing paces READ responses but the size of the parts that are asked for. A responder
 * answers a duplicate only within one request that it has seen. So parts are aligned
 * powers of two, and a retry's are no larger than any that may still be in flight.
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
	u32 waited = window->last_us - window->base_us, cost = max(window->size, MIN_STEP_COST);

	if (window->size < window->threshold) {
		resize_window(window, min(window->size + psns, window->threshold));
		return;
	}
	/* With this many packets waiting somewhere, more would only wait too. */
	if ((u64)window->size * waited >= (u64)FIRST_SIZE * window->last_us)
		return;
	if (is_short(window) || (waited <= window->base_us / 4 && !is_wary(window)))
		cost = QUICK_STEP_COST;
	window->earned += psns;
	resize_window(window, window->size + window->earned / cost);
	window->earned %= cost;
}

/*
 * On a short path one batch can fill a window that is just large enough. If that batch or
 * its ACK is lost, nothing follows to show it, and the QP waits for its time-out.
 */
static bool lacks_headroom(const struct rxe_window *window)
{
	return window->size < FIRST_SIZE && is_short(window) && is_wary(window);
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
	/* An answer could now be to either try. */
	window->timed_at = 0;
	window->earned = 0;
	resize_window(window, size);
}

static void lower_threshold(struct rxe_window *window, u32 in_flight)
{
	u32 safe = min(in_flight, window->size) * 7 / 10;

	/* What was lost on the way back up says little of the path. */
	if (window->size < window->threshold)
		safe = max(safe, window->threshold * 7 / 10);
	window->threshold = max(safe, is_short(window) ? MIN_SHORT_SIZE : MIN_SIZE);
	window->wary_until = jiffies + WARY_TIME;
}

/* A queue is now full of packets that the peer will discard. A burst would be lost behind them. */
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
