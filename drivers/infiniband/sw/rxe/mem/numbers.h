/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Tables that name objects by numbers which are hard to guess. Lookups need RCU. */
#ifndef RXE_MEM_NUMBERS_H
#define RXE_MEM_NUMBERS_H

#include <linux/hash.h>
#include <linux/random.h>
#include <linux/rhashtable.h>

struct rxe_number {
	struct rhash_head node;
	u32 value;
};

static inline u32 rxe_number_hash(const void *value, u32 size, u32 seed)
{
	return hash_64(*(const u32 *)value ^ seed, 32);
}

static inline int rxe_number_differs(struct rhashtable_compare_arg *wanted, const void *number)
{
	return ((const struct rxe_number *)number)->value != *(const u32 *)wanted->key;
}

static const struct rhashtable_params rxe_number_params = {
	.head_offset = offsetof(struct rxe_number, node),
	.key_offset = offsetof(struct rxe_number, value),
	.key_len = sizeof(u32),
	.hashfn = rxe_number_hash,
	.obj_cmpfn = rxe_number_differs,
	.automatic_shrinking = true,
};

/* Never 0, 1 or all ones, which have meanings on the wire. */
static inline u32 rxe_number_draw(unsigned int bits)
{
	u32 value;

	do {
		value = get_random_u32() >> (32 - bits);
	} while (value < 2 || value == BIT(bits) - 1);
	return value;
}

/* -EEXIST if the number is taken. */
static inline int rxe_number_add(struct rhashtable *table, struct rxe_number *number)
{
	return rhashtable_lookup_insert_fast(table, &number->node, rxe_number_params);
}

static inline void rxe_number_remove(struct rhashtable *table, struct rxe_number *number)
{
	rhashtable_remove_fast(table, &number->node, rxe_number_params);
}

/* The object that has @value in its member "number", or NULL. */
#define rxe_number_find(table, value, type) ({					\
	u32 __value = (value);							\
	struct rxe_number *__found = rhashtable_lookup(table, &__value, rxe_number_params); \
										\
	__found ? container_of(__found, type, number) : NULL;			\
})

#endif
