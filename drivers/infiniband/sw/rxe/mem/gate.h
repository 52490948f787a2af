/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A reader-writer spinlock whose writers go first. With bottom halves off, the
 * readers of a plain rwlock_t pass a waiting writer, and busy engines on a few
 * CPUs could hold up a deregistration for ever.
 */
#ifndef RXE_MEM_GATE_H
#define RXE_MEM_GATE_H

#include <linux/spinlock.h>

struct rxe_gate {
	rwlock_t lock;
	atomic_t writers;
};

/* A macro, so that each use is a class of its own to lockdep. */
#define rxe_gate_init(gate) do {		\
	rwlock_init(&(gate)->lock);		\
	atomic_set(&(gate)->writers, 0);	\
} while (0)

static inline void rxe_gate_read_lock(struct rxe_gate *gate)
{
	lockdep_assert_in_softirq();
	atomic_cond_read_relaxed(&gate->writers, !VAL);
	read_lock(&gate->lock);
}

static inline void rxe_gate_read_unlock(struct rxe_gate *gate)
{
	read_unlock(&gate->lock);
}

/* This one turns bottom halves off by itself. */
static inline void rxe_gate_write_lock(struct rxe_gate *gate)
{
	local_bh_disable();
	atomic_inc(&gate->writers);
	write_lock(&gate->lock);
}

static inline void rxe_gate_write_unlock(struct rxe_gate *gate)
{
	write_unlock(&gate->lock);
	atomic_dec(&gate->writers);
	local_bh_enable();
}

#endif
