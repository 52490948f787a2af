// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/copy.h>
#include <linux/sched/signal.h>

#include "lab/mapping.h"
#include "lab/subject.h"
#include "mem/access.h"
#include "mem/lines.h"
#include "mem/odp.h"

static bool is_write(u32 access)
{
	return access & (IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC);
}

/* As rxe_region_address(), or NULL if the page is absent. Pairs with unlock_page_of(). */
static __always_inline void *lock_page_at(struct rxe_region *region, u64 offset, u32 *size,
					  bool write)
{
	if (rxe_region_is_on_demand(region))
		return rxe_odp_lock_page(region->odp, offset, size, write);
	return rxe_region_address(region, offset, size);
}

static __always_inline void unlock_page_of(struct rxe_region *region)
{
	if (rxe_region_is_on_demand(region))
		rxe_odp_unlock_page(region->odp);
}

static int fail_at(struct rxe_accessor *acc, const struct rxe_range *range, u32 done, int err)
{
	acc->fault = *range;
	acc->fault.va += done;
	acc->fault.length -= done;
	return err;
}

static __always_inline void note_store(struct rxe_accessor *acc, const struct rxe_region *region,
				       u64 offset, u32 size)
{
	if (rxe_lab_is_on() && acc->subject)
		rxe_sources_overwrite(acc->subject, region->mm, region->start + offset, size);
}

enum copy_method { PLAIN, WIDE, CHECKED };

static __always_inline bool move_payloads(void *memory, struct rxe_payloads *payloads, u32 size,
					  bool write, enum copy_method method)
{
	while (size) {
		u32 piece = min(size, payloads->left);
		void *to = write ? memory : payloads->at, *from = write ? payloads->at : memory;

		if (method == PLAIN)
			rxe_copy(to, from, piece);
		else if (method == WIDE)
			rxe_copy_wide(to, from, piece);
		else if (!rxe_copy_checked(to, from, piece))
			return false;
		memory += piece;
		size -= piece;
		payloads->at += piece;
		payloads->left -= piece;
		if (!payloads->left) {
			payloads->at = write && payloads->next ? (u8 *)*payloads->next++ :
								 payloads->at + payloads->gap;
			payloads->left = payloads->size;
		}
	}
	return true;
}

/* The kernel survives a memory error only in DAX memory. */
static __always_inline bool needs_check(const struct rxe_payloads *payloads, bool write, bool dax)
{
	return dax && !write && rxe_copy_can_check(payloads->size);
}

/* False after a memory error. */
static __always_inline bool move_in_page(void *memory, struct rxe_payloads *payloads, u32 size,
					 bool write, bool dax, bool wide)
{
	if (dax && rxe_page_is_poisoned(memory))
		return false;
	if (needs_check(payloads, write, dax))
		return move_payloads(memory, payloads, size, false, CHECKED);
	return wide ? move_payloads(memory, payloads, size, write, WIDE) :
		      move_payloads(memory, payloads, size, write, PLAIN);
}

static noinline bool store_watched(struct rxe_accessor *acc, struct rxe_region *region, u64 offset,
				   void *memory, struct rxe_payloads *payloads, u32 *size)
{
	struct rxe_piece *piece;

	if (rxe_region_has_dax(region) && rxe_page_is_poisoned(memory))
		return false;
	piece = rxe_watch_begin_store(&acc->actor, region->area, offset, memory, size);
	move_payloads(memory, payloads, *size, true, PLAIN);
	rxe_watch_end_store(&acc->actor, piece, memory);
	return true;
}

/* Each caller gets a copy that is compiled for its own @write and @in_lab. */
static __always_inline int copy_range(struct rxe_accessor *acc, const struct rxe_range *range,
				      struct rxe_payloads *payloads, u32 size, bool write,
				      bool in_lab)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);
	u32 done, piece;
	int err = 0;
	u64 offset;
	bool wide;

	if (!key || !rxe_key_covers(key, range->va, range->length))
		return fail_at(acc, range, 0, -EACCES);
	offset = rxe_key_offset(key, range->va);
	wide = !in_lab && rxe_copy_wide_pays(size, payloads->size) &&
	       !needs_check(payloads, write, rxe_region_has_dax(key->region)) &&
	       rxe_copy_wide_begin();
	if (in_lab)
		note_store(acc, key->region, offset, size);
	for (done = 0; done < size && !err; done += piece) {
		void *memory;

		piece = size - done;
		memory = lock_page_at(key->region, offset + done, &piece, write);
		if (!memory) {
			err = fail_at(acc, range, done, -EAGAIN);
			break;
		}
		if (in_lab && key->region->area) {
			u32 stored = piece;

			if (!store_watched(acc, key->region, offset + done, memory, payloads,
					   &stored))
				err = fail_at(acc, range, done, -EIO);
			piece = stored;
		} else if (!move_in_page(memory, payloads, piece, write,
					 rxe_region_has_dax(key->region), wide)) {
			err = fail_at(acc, range, done, -EIO);
		}
		unlock_page_of(key->region);
	}
	if (wide)
		rxe_copy_wide_end();
	if (in_lab)
		note_store(acc, key->region, offset, size);
	return err;
}

static noinline int store_in_lab(struct rxe_accessor *acc, const struct rxe_range *range,
				 struct rxe_payloads *from, u32 size)
{
	return copy_range(acc, range, from, size, true, true);
}

int rxe_mem_store(struct rxe_accessor *acc, const struct rxe_range *range,
		  struct rxe_payloads *from, u32 size)
{
	if (rxe_lab_is_on())
		return store_in_lab(acc, range, from, size);
	return copy_range(acc, range, from, size, true, false);
}

int rxe_mem_load(struct rxe_accessor *acc, const struct rxe_range *range, struct rxe_payloads *to,
		 u32 size)
{
	return copy_range(acc, range, to, size, false, false);
}

static __always_inline int copy_list(struct rxe_accessor *acc, const struct rxe_sge *sge,
				     u32 offset, struct rxe_payloads *payloads, u32 size,
				     u32 access)
{
	for (; size; sge++) {
		struct rxe_range range;
		u32 piece;
		int err;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		range.va = sge->addr + offset;
		range.length = sge->length - offset;
		range.key = sge->lkey;
		range.access = access;
		piece = min_t(u32, size, range.length);
		/* A buffer may claim more than its region has, while the message fits. */
		if (access == IB_ACCESS_LOCAL_WRITE) {
			range.length = piece;
			err = rxe_mem_store(acc, &range, payloads, piece);
		} else {
			err = rxe_mem_load(acc, &range, payloads, piece);
		}
		if (err)
			return err;
		size -= piece;
		offset = 0;
	}
	return 0;
}

int rxe_mem_gather(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 offset,
		   struct rxe_payloads *to, u32 size)
{
	return copy_list(acc, sges, offset, to, size, RXE_ACCESS_LOCAL_READ);
}

int rxe_mem_scatter(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 offset,
		    struct rxe_payloads *from, u32 size)
{
	return copy_list(acc, sges, offset, from, size, IB_ACCESS_LOCAL_WRITE);
}

/* An atomic instruction cannot recover from a memory error, so read the word first. */
static bool is_unreadable(atomic64_t *word, struct rxe_atomic *atomic)
{
	return rxe_page_is_poisoned(word) ||
	       (atomic->op != RXE_ATOMIC_STORE &&
		!rxe_copy_checked(&atomic->original, word, sizeof(*word)));
}

static void apply_atomic(atomic64_t *word, struct rxe_atomic *atomic)
{
	switch (atomic->op) {
	case RXE_ATOMIC_STORE:
		/* Whoever reads this word also sees the writes before it. */
		atomic64_set_release(word, atomic->operand);
		break;
	case RXE_ATOMIC_ADD:
		atomic->original = atomic64_fetch_add(atomic->operand, word);
		break;
	case RXE_ATOMIC_SWAP_IF:
		atomic->original = atomic64_cmpxchg(word, atomic->compare, atomic->operand);
		break;
	}
}

int rxe_mem_atomic(struct rxe_accessor *acc, const struct rxe_range *range,
		   struct rxe_atomic *atomic)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);
	u32 size = RXE_ATOMIC_SIZE;
	atomic64_t *word;
	int err = 0;

	if (!key || !rxe_key_covers(key, range->va, size))
		return fail_at(acc, range, 0, -EACCES);
	if (!IS_ALIGNED(rxe_key_offset(key, range->va), size))
		return fail_at(acc, range, 0, -EINVAL);
	word = lock_page_at(key->region, rxe_key_offset(key, range->va), &size, true);
	if (!word)
		return fail_at(acc, range, 0, -EAGAIN);
	note_store(acc, key->region, rxe_key_offset(key, range->va), size);
	if (rxe_region_has_dax(key->region) && is_unreadable(word, atomic)) {
		err = fail_at(acc, range, 0, -EIO);
	} else if (rxe_lab_is_on() && key->region->area) {
		struct rxe_piece *piece = rxe_watch_begin_store(&acc->actor, key->region->area,
								rxe_key_offset(key, range->va),
								word, &size);

		apply_atomic(word, atomic);
		rxe_watch_end_store(&acc->actor, piece, word);
	} else {
		apply_atomic(word, atomic);
	}
	note_store(acc, key->region, rxe_key_offset(key, range->va), size);
	unlock_page_of(key->region);
	return err;
}

struct rxe_region *rxe_mem_get_region(struct rxe_accessor *acc, const struct rxe_range *range,
				      u64 *offset)
{
	struct rxe_region *region = NULL;

	local_bh_disable();
	scoped_guard(rcu) {
		struct rxe_key *key __free(rxe_key_unlock) =
			rxe_key_lock(acc, range->key, range->access);

		if (key && rxe_key_covers(key, range->va, range->length)) {
			region = key->region;
			*offset = rxe_key_offset(key, range->va);
			refcount_inc(&region->users);
		}
	}
	acc->cached = NULL;
	local_bh_enable();
	return region;
}

int rxe_mem_fault(struct rxe_accessor *acc, const struct rxe_range *range)
{
	u64 offset;
	struct rxe_region *region __free(rxe_region_put) = rxe_mem_get_region(acc, range, &offset);

	if (!region)
		return -EACCES;
	if (RXE_WATCHES_MAPPINGS && region->mapping)
		rxe_mapping_look_up(region->mapping, offset, range->length);
	if (!rxe_region_is_on_demand(region))
		return 0;
	rxe_count(acc->stats, page_faults);
	return rxe_odp_fault(region->odp, offset, range->length, is_write(range->access));
}

int rxe_mem_prefetch(struct rxe_accessor *acc, const struct rxe_range *range, bool fault)
{
	u64 offset;
	struct rxe_region *region __free(rxe_region_put) = rxe_mem_get_region(acc, range, &offset);

	if (!region)
		return -EFAULT;
	if (!rxe_region_is_on_demand(region))
		return -EINVAL;
	for (u64 done = 0; fault && done < range->length; done += RXE_SLICE) {
		u32 slice = min_t(u64, range->length - done, RXE_SLICE);

		if (fatal_signal_pending(current))
			return -EINTR;
		if (rxe_odp_fault_all(region->odp, offset + done, slice, is_write(range->access)))
			return -EFAULT;
	}
	return 0;
}
