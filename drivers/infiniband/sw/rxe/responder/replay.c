// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/slab.h>

#include "responder/replay.h"
#include "wire/opcode.h"

/* No duplicate is older than half of all PSNs. */
#define HISTORY_LIMIT BIT(23)

struct rxe_replay {
	u64 original;
	u32 psn;
	bool valid;
};

/* The newest has an @age of 1. */
static const struct rxe_replay *atomic_of_age(const struct rxe_replays *replays, unsigned int age)
{
	return &replays->atomics[(replays->next + replays->depth - age) % replays->depth];
}

static u32 read_key_of_age(const struct rxe_replays *replays, unsigned int age)
{
	return replays->read_keys[(replays->next_key + replays->depth - age) % replays->depth];
}

int rxe_replays_set_depth(struct rxe_replays *replays, u8 depth)
{
	struct rxe_replay *atomics = kcalloc(depth, sizeof(*atomics) + sizeof(u32),
					     GFP_KERNEL_ACCOUNT);
	u32 *read_keys;

	if (!atomics)
		return -ENOMEM;
	read_keys = (u32 *)(atomics + depth);
	for (unsigned int age = 1; age <= min(depth, replays->depth); age++) {
		atomics[depth - age] = *atomic_of_age(replays, age);
		read_keys[depth - age] = read_key_of_age(replays, age);
	}
	kfree(replays->atomics);
	replays->atomics = atomics;
	replays->read_keys = read_keys;
	replays->depth = depth;
	replays->next = 0;
	replays->next_key = 0;
	return 0;
}

void rxe_replays_reset(struct rxe_replays *replays)
{
	kfree(replays->atomics);
	*replays = (struct rxe_replays){};
}

void rxe_replays_add_atomic(struct rxe_replays *replays, u32 psn, u64 original)
{
	replays->atomics[replays->next] = (struct rxe_replay){ original, psn, true };
	replays->next = (replays->next + 1) % replays->depth;
}

bool rxe_replays_find_atomic(const struct rxe_replays *replays, u32 psn, u64 *original)
{
	for (unsigned int age = 1; age <= replays->depth; age++) {
		const struct rxe_replay *replay = atomic_of_age(replays, age);

		if (replay->valid && replay->psn == psn) {
			*original = replay->original;
			return true;
		}
	}
	return false;
}

void rxe_replays_add_read(struct rxe_replays *replays, u32 key)
{
	if (read_key_of_age(replays, 1) == key)
		return;
	replays->read_keys[replays->next_key] = key;
	replays->next_key = (replays->next_key + 1) % replays->depth;
}

bool rxe_replays_find_read(const struct rxe_replays *replays, u32 key)
{
	for (unsigned int i = 0; i < replays->depth && key; i++)
		if (replays->read_keys[i] == key)
			return true;
	return false;
}

void rxe_replays_add_done(struct rxe_replays *replays, u8 kind, u32 psn)
{
	struct rxe_history *history =
		kind == RXE_KIND_FLUSH ? &replays->flushes : &replays->atomic_writes;

	if (history->from == history->to)
		history->from = psn;
	history->to = psn + 1;
	if (history->to - history->from > HISTORY_LIMIT)
		history->from = history->to - HISTORY_LIMIT;
}

/*
 * Only the PSN counts: some requesters repeat these with address 0, and have
 * more in flight than we granted. But a requester that starts from the wrong PSN
 * also seems to send duplicates, and is not told that a FLUSH happened.
 */
bool rxe_replays_find_done(const struct rxe_replays *replays, u8 kind, u32 psn)
{
	const struct rxe_history *history =
		kind == RXE_KIND_FLUSH ? &replays->flushes : &replays->atomic_writes;

	return psn - history->from < history->to - history->from;
}
