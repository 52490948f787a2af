// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Creating, switching and destroying a watch, and the points at which its device can go dark. */
#include "lab/internal.h"

DEFINE_MUTEX(rxe_watches_lock);
LIST_HEAD(rxe_watches);

void rxe_watch_init(struct rxe_watch *watch, const char *name)
{
	watch->name = name;
	watch->era = 1;
	spin_lock_init(&watch->lock);
	INIT_LIST_HEAD(&watch->areas);
	INIT_LIST_HEAD(&watch->log.by_age);

	guard(mutex)(&rxe_watches_lock);
	list_add(&watch->node, &rxe_watches);
}

static void hold_key(struct rxe_watch *watch, bool hold)
{
	if (hold && !watch->holds_key)
		static_branch_inc(&rxe_lab_key);
	else if (!hold && watch->holds_key)
		static_branch_dec(&rxe_lab_key);
	watch->holds_key = hold;
}

void rxe_watch_switch(struct rxe_watch *watch, bool on)
{
	lockdep_assert_held(&rxe_watches_lock);

	spin_lock_bh(&watch->lock);
	watch->on = on;
	if (!on)
		rxe_log_clear(&watch->log);
	spin_unlock_bh(&watch->lock);
	/*
	 * Connections from before a cut must stay silent, so after a cut the static key stays on.
	 */
	hold_key(watch, on || READ_ONCE(watch->era) > 1);
	rxe_owners_notify();
}

void rxe_watch_destroy(struct rxe_watch *watch)
{
	guard(mutex)(&rxe_watches_lock);
	list_del(&watch->node);
	rxe_watch_switch(watch, false);
	hold_key(watch, false);
}

void rxe_watch_darken(struct rxe_watch *watch)
{
	lockdep_assert_held(&watch->lock);

	if (!watch->dark)
		WRITE_ONCE(watch->era, watch->era + 1);
	WRITE_ONCE(watch->dark, true);
}

void rxe_watch_end_dark(struct rxe_watch *watch)
{
	spin_lock_bh(&watch->lock);
	WRITE_ONCE(watch->dark, false);
	WRITE_ONCE(watch->dark_at, 0);
	watch->point = (struct rxe_watch_point){};
	spin_unlock_bh(&watch->lock);
	rxe_owners_notify();
}

bool rxe_watch_step(struct rxe_watch *watch, struct rxe_watch_point point, bool pass)
{
	if (!watch->dark && watch->points + 1 == watch->dark_at) {
		watch->point = point;
		rxe_watch_darken(watch);
	}
	watch->points += pass && !watch->dark;
	return !watch->dark;
}

static bool step_for(struct rxe_actor *actor, bool is_response, bool pass)
{
	struct rxe_watch_point point = { actor->operation, actor->qpn, is_response };

	guard(spinlock)(&actor->watch->lock);
	return rxe_watch_step(actor->watch, point, pass);
}

bool rxe_watch_reach(struct rxe_actor *actor, bool is_response)
{
	return !rxe_watch_is_armed(actor->watch) || step_for(actor, is_response, false);
}

bool rxe_watch_pass(struct rxe_actor *actor, bool is_response)
{
	return !READ_ONCE(actor->watch->on) || step_for(actor, is_response, true);
}
