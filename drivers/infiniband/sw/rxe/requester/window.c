// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/minmax.h>

#include "requester/window.h"

#define MAX_SIZE	256u
#define MIN_SIZE	16u

void rxe_window_reset(struct rxe_window *window)
{
	window->size = MAX_SIZE;
	window->credits_used = 0;
}

/* With none, a request would wait for ever. Let the responder refuse it. */
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic)
{
	window->credits = max_rd_atomic ?: 1;
}

u32 rxe_window_room(const struct rxe_window *window, u32 in_flight, bool needs_credit)
{
	if (needs_credit && window->credits_used >= window->credits)
		return 0;
	return window->size - min(in_flight, window->size);
}

void rxe_window_on_progress(struct rxe_window *window, u32 psns)
{
	window->size = min(window->size + psns, MAX_SIZE);
}

void rxe_window_on_loss(struct rxe_window *window)
{
	window->size = max(window->size / 2, MIN_SIZE);
}

void rxe_window_on_stall(struct rxe_window *window)
{
	window->size = MIN_SIZE;
}
