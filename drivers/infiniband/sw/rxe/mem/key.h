/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Keys: who may do what to which part of a region. */
#ifndef RXE_MEM_KEY_H
#define RXE_MEM_KEY_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_flush.h>

#include "lab/watch.h"
#include "mem/gate.h"
#include "mem/numbers.h"
#include "mem/region.h"
#include "stats.h"
#include "abi/wqe.h"

/* Every region grants this and no window does, so a window is no lkey. */
#define RXE_ACCESS_LOCAL_READ	BIT(31)
#define RXE_ACCESS_LOCAL	(RXE_ACCESS_LOCAL_READ | IB_ACCESS_LOCAL_WRITE)
#define RXE_ACCESS_FLUSH	(RDMA_ACCESS_FLUSH_GLOBAL | RDMA_ACCESS_FLUSH_PERSISTENT)
#define RXE_ACCESS_REMOTE	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | \
				 IB_ACCESS_REMOTE_ATOMIC | RXE_ACCESS_FLUSH)

enum rxe_key_kind {
	RXE_KEY_REGION,
	RXE_KEY_FAST,
	RXE_KEY_WINDOW_1,
	RXE_KEY_WINDOW_2,
};

struct rxe_key {
	struct rxe_number number;
	/*
	 * Read-locked for each access, which never sleeps and is at most a
	 * slice long. So whoever changes the key knows that its users are gone.
	 */
	struct rxe_gate gate;
	u32 value;		/* the number, then a byte that may change */
	u32 access;		/* 0: it grants nothing */
	u32 qpn;		/* not 0: only this QP may use it */
	const struct ib_pd *pd;	/* NULL once it is destroyed */
	kuid_t user;		/* invalid for a kernel consumer */
	u64 va, length;
	u64 offset;		/* of va in the region */
	struct rxe_region *region;
	enum rxe_key_kind kind;
	struct rcu_head rcu;
};

/* A device's keys. The latest few that were destroyed are kept, to explain a failure. */
struct rxe_keys {
	struct rhashtable table;
	atomic_t retirements;
	u64 retired[256];
};

struct rxe_range {
	u64 va, length;
	u32 key, access;
};

/* An engine's or a job's way to memory. Used under RCU with bottom halves off. */
struct rxe_accessor {
	struct rxe_keys *keys;
	const struct ib_pd *pd;
	kuid_t user;
	struct rxe_stats __percpu *stats;
	u32 qpn;
	struct rxe_key *cached;	/* cleared before RCU is left */
	struct rxe_range fault;	/* what has failed; after -EAGAIN, what has to be paged in */
	struct rxe_actor actor;
	struct rxe_subject *subject;
};

/* Publishes a copy of @initial under a new value, with 32 bits if @wide. Sleeps. May be NULL. */
struct rxe_key *rxe_key_create(struct rxe_keys *keys, const struct rxe_key *initial, bool wide);

/* Waits for the key's users, and leaves its region to the caller. -EINVAL if that has windows. */
int rxe_key_destroy(struct rxe_keys *keys, struct rxe_key *key);
/* Whether the accessor's user has lately destroyed a key of this value. */
bool rxe_key_was_retired(const struct rxe_accessor *acc, u32 value);

static inline bool rxe_key_is_window(const struct rxe_key *key)
{
	return key->kind == RXE_KEY_WINDOW_1 || key->kind == RXE_KEY_WINDOW_2;
}

/* The part of a region that a bind names, and the rights that it needs there. */
static inline struct rxe_range rxe_bind_range(const struct rxe_wr *wr)
{
	bool writes = wr->bind.access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC);

	return (struct rxe_range){ wr->bind.va, wr->bind.length, wr->bind.region_key,
				   RXE_ACCESS_LOCAL_READ | IB_ACCESS_MW_BIND |
				   (writes ? IB_ACCESS_LOCAL_WRITE : 0) };
}

/* The work requests that change keys. Each write-locks the key, and returns 0 or -EACCES. */
int rxe_key_invalidate(struct rxe_accessor *acc, u32 value);
int rxe_key_bind(struct rxe_accessor *acc, const struct rxe_wr *wr);
int rxe_key_fast_register(struct rxe_accessor *acc, const struct rxe_wr *wr);

static inline struct rxe_key *rxe_key_find(struct rxe_accessor *acc, u32 value)
{
	if (!acc->cached || READ_ONCE(acc->cached->value) != value)
		acc->cached = rxe_number_find(&acc->keys->table, value >> 8, struct rxe_key);
	return acc->cached;
}

/* The key, read-locked, if it grants @access to this accessor; else NULL. */
static inline struct rxe_key *rxe_key_lock(struct rxe_accessor *acc, u32 value, u32 access)
{
	struct rxe_key *key = rxe_key_find(acc, value);

	if (!key)
		return NULL;
	rxe_gate_read_lock(&key->gate);
	if (likely(key->value == value && key->pd == acc->pd && (key->access & access) == access &&
		   (!key->qpn || key->qpn == acc->qpn)))
		return key;
	rxe_gate_read_unlock(&key->gate);
	return NULL;
}

static inline void rxe_key_unlock(struct rxe_key *key)
{
	if (key)
		rxe_gate_read_unlock(&key->gate);
}

/* A variable with __free(rxe_key_unlock) unlocks its key at the end of its scope. */
DEFINE_FREE(rxe_key_unlock, struct rxe_key *, rxe_key_unlock(_T))

static inline bool rxe_key_covers(const struct rxe_key *key, u64 va, u64 length)
{
	return va >= key->va && length <= key->length && va - key->va <= key->length - length;
}

static inline u64 rxe_key_offset(const struct rxe_key *key, u64 va)
{
	return key->offset + (va - key->va);
}

#endif
