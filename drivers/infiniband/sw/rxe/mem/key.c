// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "mem/key.h"

#define VARIANT 0xff
/*
 * With the variant's byte, a key has 31 bits: some programs keep keys in a signed int.
 * A device's limits fill a quarter of these numbers at most, so a few draws will do.
 */
#define NUMBER_BITS 23

static void revoke_key(struct rxe_key *key)
{
	lockdep_assert_held_write(&key->gate.lock);

	key->access = 0;
	if (rxe_key_is_window(key) && key->region) {
		atomic_dec_return_release(&key->region->windows);
		key->region = NULL;
		key->qpn = 0;
	}
}

static void take_name_and_range(struct rxe_key *key, const struct rxe_wr *wr)
{
	WRITE_ONCE(key->value, (key->value & ~VARIANT) | (wr->bind.new_key & VARIANT));
	key->va = wr->bind.access & IB_ZERO_BASED ? 0 : wr->bind.va;
	key->length = wr->bind.length;
}

struct rxe_key *rxe_key_create(struct rxe_keys *keys, const struct rxe_key *initial, bool wide)
{
	struct rxe_key *key = kmemdup(initial, sizeof(*key), GFP_KERNEL_ACCOUNT);
	int err;

	if (!key)
		return NULL;
	rxe_gate_init(&key->gate);
	do {
		key->number.value = rxe_number_draw(NUMBER_BITS) | wide << NUMBER_BITS;
		key->value = key->number.value << 8 | (get_random_u32() & VARIANT);
		err = rxe_number_add(&keys->table, &key->number);
	} while (err == -EEXIST);
	if (!err)
		return key;
	kfree(key);
	return NULL;
}

static u64 retired_key(kuid_t user, u32 value)
{
	return (u64)__kuid_val(user) << 32 | value;
}

bool rxe_key_was_retired(const struct rxe_accessor *acc, u32 value)
{
	for (int i = 0; i < ARRAY_SIZE(acc->keys->retired) && value; i++)
		if (READ_ONCE(acc->keys->retired[i]) == retired_key(acc->user, value))
			return true;
	return false;
}

int rxe_key_destroy(struct rxe_keys *keys, struct rxe_key *key)
{
	bool in_use;

	rxe_gate_write_lock(&key->gate);
	in_use = !rxe_key_is_window(key) && atomic_read_acquire(&key->region->windows);
	if (!in_use) {
		u32 slot = (u32)atomic_inc_return(&keys->retirements) % ARRAY_SIZE(keys->retired);

		WRITE_ONCE(keys->retired[slot], retired_key(key->user, key->value));
		revoke_key(key);
		key->pd = NULL;
	}
	rxe_gate_write_unlock(&key->gate);
	if (in_use)
		return -EINVAL;

	rxe_number_remove(&keys->table, &key->number);
	kfree_rcu(key, rcu);
	return 0;
}

/* The key with @value's number, locked for a change, if it is in the accessor's PD. */
static struct rxe_key *lock_to_change(struct rxe_accessor *acc, u32 value)
{
	struct rxe_key *key = rxe_key_find(acc, value);

	if (!key)
		return NULL;
	rxe_gate_write_lock(&key->gate);
	if (key->pd == acc->pd)
		return key;
	rxe_gate_write_unlock(&key->gate);
	return NULL;
}

static void unlock_changed(struct rxe_key *key)
{
	if (key)
		rxe_gate_write_unlock(&key->gate);
}

DEFINE_FREE(unlock_changed, struct rxe_key *, unlock_changed(_T))

static bool may_invalidate(const struct rxe_key *key, u32 value, u32 qpn)
{
	switch (key->kind) {
	case RXE_KEY_FAST:
		/* Kernel consumers also invalidate regions that are free already. */
		return key->value == value || !key->access;
	case RXE_KEY_WINDOW_2:
		return key->value == value && (!key->qpn || key->qpn == qpn);
	default:
		return false;
	}
}

int rxe_key_invalidate(struct rxe_accessor *acc, u32 value)
{
	struct rxe_key *key __free(unlock_changed) = lock_to_change(acc, value);

	if (!key || !may_invalidate(key, value, acc->qpn))
		return -EACCES;
	revoke_key(key);
	return 0;
}

/* Claims the part of a region that a bind names, for one more window. */
static struct rxe_region *claim_region(struct rxe_accessor *acc, const struct rxe_wr *wr,
				       u64 *offset)
{
	struct rxe_range range = rxe_bind_range(wr);
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range.key, range.access);

	if (!key || !rxe_key_covers(key, wr->bind.va, wr->bind.length) ||
	    (wr->bind.access & RDMA_ACCESS_FLUSH_PERSISTENT && key->region->refusal))
		return NULL;
	*offset = rxe_key_offset(key, wr->bind.va);
	atomic_inc(&key->region->windows);
	return key->region;
}

static bool may_bind(const struct rxe_key *key, const struct rxe_wr *wr)
{
	if (key->kind == RXE_KEY_WINDOW_1)
		return !(wr->bind.access & IB_ZERO_BASED);
	return key->kind == RXE_KEY_WINDOW_2 && !key->region && wr->bind.length;
}

int rxe_key_bind(struct rxe_accessor *acc, const struct rxe_wr *wr)
{
	u64 offset = 0;
	/* A length of 0 unbinds. */
	struct rxe_region *region = wr->bind.length ? claim_region(acc, wr, &offset) : NULL;
	struct rxe_key *key __free(unlock_changed) = lock_to_change(acc, wr->bind.old_key);

	if ((wr->bind.length && !region) || !key || !may_bind(key, wr)) {
		if (region)
			atomic_dec_return_release(&region->windows);
		return -EACCES;
	}
	revoke_key(key);
	take_name_and_range(key, wr);
	key->region = region;
	key->offset = offset;
	key->access = region ? wr->bind.access & RXE_ACCESS_REMOTE : 0;
	key->qpn = key->kind == RXE_KEY_WINDOW_2 ? acc->qpn : 0;
	return 0;
}

int rxe_key_fast_register(struct rxe_accessor *acc, const struct rxe_wr *wr)
{
	struct rxe_key *key __free(unlock_changed) = lock_to_change(acc, wr->bind.old_key);

	/* Nothing leads from a bare page list to the device that could flush it. */
	if (!key || key->kind != RXE_KEY_FAST || wr->bind.access & RDMA_ACCESS_FLUSH_PERSISTENT)
		return -EACCES;
	take_name_and_range(key, wr);
	key->offset = wr->bind.va & (BIT_ULL(key->region->page_shift) - 1);
	key->access = wr->bind.access | RXE_ACCESS_LOCAL_READ;
	return 0;
}
