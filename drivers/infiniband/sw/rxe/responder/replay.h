/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * What a responder remembers in order to answer a duplicate. Only replay.c touches
 * the fields, for the engine's owner. PSNs are widened.
 */
#ifndef RXE_RESPONDER_REPLAY_H
#define RXE_RESPONDER_REPLAY_H

#include <linux/types.h>

struct rxe_replay;

/* The PSNs from the first to the latest request of some kind that has finished. */
struct rxe_history {
	u32 from, to;
};

struct rxe_replays {
	struct rxe_replay *atomics;	/* as many as the depth */
	u32 *read_keys;			/* likewise, in the same allocation; 0 is no key */
	u8 depth, next, next_key;
	struct rxe_history flushes, atomic_writes;
};

/* Sleeps. The newest records stay, since their duplicates may yet come. -ENOMEM changes nothing. */
int rxe_replays_set_depth(struct rxe_replays *replays, u8 depth);
/* Forgets all, and sets the depth to 0. */
void rxe_replays_reset(struct rxe_replays *replays);

/* With a depth of 0, every request that has a response of its own is invalid. */
static inline bool rxe_replays_have_depth(const struct rxe_replays *replays)
{
	return replays->depth;
}

static inline u8 rxe_replays_depth(const struct rxe_replays *replays)
{
	return replays->depth;
}

void rxe_replays_add_atomic(struct rxe_replays *replays, u32 psn, u64 original);
/* False if the duplicate is older than any that the requester can await. */
bool rxe_replays_find_atomic(const struct rxe_replays *replays, u32 psn, u64 *original);

/* A READ has passed the check of its key. READs in a row with one key share a record. */
void rxe_replays_add_read(struct rxe_replays *replays, u32 key);
/* False if no READ that the requester can await had this key. */
bool rxe_replays_find_read(const struct rxe_replays *replays, u32 key);

/* For a FLUSH or an ATOMIC WRITE, by @kind. Its answer says nothing but that it is done. */
void rxe_replays_add_done(struct rxe_replays *replays, u8 kind, u32 psn);
bool rxe_replays_find_done(const struct rxe_replays *replays, u8 kind, u32 psn);

#endif
