// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/sched/clock.h>

#include "params.h"
#include "requester/internal.h"

#define BACK_TO_BACK_NS	(4 * NSEC_PER_USEC)
#define HOLD_NS		(50 * NSEC_PER_USEC)
#define MIN_STREAK	2
#define MAX_HELD	32
/* Holding fewer than this was in vain, and is not tried for ever longer streaks. */
#define WORTHWHILE	4
#define MAX_BACK_OFF	1024

static void stop_waiting(struct rxe_doorbell *bell)
{
	u32 back_off = 0;

	if (xchg(&bell->held, 0) < WORTHWHILE) {
		back_off = min_t(u32, 4 * READ_ONCE(bell->back_off) + 4, MAX_BACK_OFF);
		WRITE_ONCE(bell->streak, -back_off);
	}
	WRITE_ONCE(bell->back_off, back_off);
	WRITE_ONCE(bell->paid_off, !back_off);
}

static enum hrtimer_restart on_hold_timer(struct hrtimer *timer)
{
	struct rxe_requester *req = container_of(timer, struct rxe_requester, doorbell.timer);

	stop_waiting(&req->doorbell);
	rxe_engine_wake(&req->engine);
	rxe_engines_run();
	return HRTIMER_NORESTART;
}

void rxe_doorbell_init(struct rxe_doorbell *bell)
{
	rxe_hrtimer_setup(&bell->timer, on_hold_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
}

/* Whether the user has posted again without knowing the last request's outcome. */
static bool is_pipelining(struct rxe_requester *req)
{
	if (READ_ONCE(req->doorbell.saw_large)) {
		WRITE_ONCE(req->doorbell.saw_large, false);
		return false;
	}
	return READ_ONCE(req->doorbell.saw_unsignalled) || READ_ONCE(req->fetched) ||
	       rxe_cq_has_entries(req->cq);
}

static bool should_hold(struct rxe_doorbell *bell)
{
	int streak = READ_ONCE(bell->streak);

	if (READ_ONCE(bell->paid_off))
		return true;
	if (local_clock() - READ_ONCE(bell->last) > BACK_TO_BACK_NS)
		streak = min(streak + 1, 0);
	else
		streak = min(streak + 1, MIN_STREAK);
	WRITE_ONCE(bell->streak, streak);
	return streak == MIN_STREAK;
}

void rxe_requester_ring_doorbell(struct rxe_requester *req)
{
	struct rxe_doorbell *bell = &req->doorbell;
	u32 held = READ_ONCE(bell->held);

	if (!held && (!READ_ONCE(rxe_batching) || !is_pipelining(req))) {
		rxe_engine_kick(&req->engine);
		return;
	}

	if (should_hold(bell) && held < MAX_HELD) {
		/* Fully ordered: either the timer is yet to run, or we start it again. */
		if (!xchg(&bell->held, held + 1)) {
			hrtimer_start(&bell->timer, HOLD_NS, HRTIMER_MODE_REL_SOFT);
			WRITE_ONCE(req->cq->holding_qpn, req->conn->qpn);
		}
	} else {
		if (held) {
			hrtimer_try_to_cancel(&bell->timer);
			stop_waiting(bell);
		}
		rxe_engine_kick(&req->engine);
	}
	WRITE_ONCE(bell->last, local_clock());
}

void rxe_requester_send_held(struct rxe_requester *req)
{
	if (READ_ONCE(req->doorbell.held))
		rxe_engine_kick(&req->engine);
}

void rxe_requester_end_hold(struct rxe_requester *req, const struct rxe_cq *cq)
{
	if (req->cq == cq && READ_ONCE(req->doorbell.held)) {
		hrtimer_try_to_cancel(&req->doorbell.timer);
		stop_waiting(&req->doorbell);
		rxe_engine_kick(&req->engine);
	}
}
