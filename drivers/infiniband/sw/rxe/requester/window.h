/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* How much may be in flight. Only these functions touch the fields, for the engine's owner. */
#ifndef RXE_REQUESTER_WINDOW_H
#define RXE_REQUESTER_WINDOW_H

#include <linux/types.h>

/* Nothing paces READ responses, so a long READ is asked for in parts of this many packets. */
#define RXE_READ_PART 128

struct rxe_window {
	u32 size;	/* in unacknowledged PSNs */
	u8 credits;	/* for requests that have a response of their own */
	u8 credits_used;
};

void rxe_window_reset(struct rxe_window *window);
void rxe_window_set_credits(struct rxe_window *window, u8 max_rd_atomic);

/* How many PSNs may follow the @in_flight ones; 0 if the first @needs_credit and there is none. */
u32 rxe_window_room(const struct rxe_window *window, u32 in_flight, bool needs_credit);

static inline void rxe_window_take_credit(struct rxe_window *window)
{
	window->credits_used++;
}

static inline void rxe_window_return_credit(struct rxe_window *window)
{
	window->credits_used--;
}

static inline bool rxe_window_has_credits_out(const struct rxe_window *window)
{
	return window->credits_used;
}

/* What became of packets: @psns were acknowledged; the peer showed a loss; it is silent or busy. */
void rxe_window_on_progress(struct rxe_window *window, u32 psns);
void rxe_window_on_loss(struct rxe_window *window);
void rxe_window_on_stall(struct rxe_window *window);

#endif
