// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/sched/clock.h>

#include "params.h"
#include "transport/qp.h"

#define BACK_TO_BACK_NS	(4 * NSEC_PER_USEC)
#define HOLD_NS		(40 * NSEC_PER_USEC)
#define MIN_STREAK	2
#define MAX_HELD	32
/* Holding fewer than this was in vain, and is not tried for a long streak. */
#define WORTHWHILE	4
#define BACK_OFF	1024

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	struct rxe_requester *req = container_of(timer, struct rxe_requester, doorbell.timer);

	if (xchg(&req->doorbell.held, 0) < WORTHWHILE)
		WRITE_ONCE(req->doorbell.streak, -BACK_OFF);
	rxe_engine_wake(&req->engine);
	rxe_engines_run();
	return HRTIMER_NORESTART;
}

void rxe_doorbell_init(struct rxe_doorbell *bell)
{
	rxe_hrtimer_setup(&bell->timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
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

	if (local_clock() - READ_ONCE(bell->last) > BACK_TO_BACK_NS)
		streak = min(streak + 1, 0);
	else
		streak = min(streak + 1, MIN_STREAK);
	WRITE_ONCE(bell->streak, streak);
	return streak == MIN_STREAK;
}

void rxe_doorbell_ring(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_doorbell *bell = &req->doorbell;
	u32 held = READ_ONCE(bell->held);

	if (!held && (!READ_ONCE(rxe_batching) || !is_pipelining(req))) {
		rxe_engine_kick(&req->engine);
		return;
	}

	if (should_hold(bell) && held < MAX_HELD) {
		/* Fully ordered: either the timer is yet to run, or we start it again. */
		if (!xchg(&bell->held, held + 1))
			hrtimer_start(&bell->timer, HOLD_NS, HRTIMER_MODE_REL_SOFT);
	} else {
		if (held) {
			hrtimer_try_to_cancel(&bell->timer);
			xchg(&bell->held, 0);
		}
		rxe_engine_kick(&req->engine);
	}
	WRITE_ONCE(bell->last, local_clock());
}
