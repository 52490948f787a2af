// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "mem/access.h"
#include "mem/lines.h"
#include "mem/medium.h"
#include "mem/odp.h"
#include "mem/persist.h"

/* The caller stays on one CPU: a fence orders only that CPU's write-backs. */
static int write_back(struct rxe_accessor *acc, struct rxe_region *region, u64 offset, u32 length)
{
	int err = 0;

	lockdep_assert_in_softirq();

	for (u32 done = 0, size; done < length && !err; done += size) {
		size = length - done;
		if (rxe_region_is_on_demand(region)) {
			err = rxe_odp_write_back(region->odp, offset + done, &size);
		} else {
			void *start = rxe_region_address(region, offset + done, &size);

			err = rxe_lines_write_back(start, size);
		}
	}
	rxe_lines_fence();
	if (!err)
		rxe_count_add(acc->stats, flush_bytes, length);
	return err;
}

static bool file_needs_sync(const struct rxe_region *region, u64 offset, u64 length)
{
	return rxe_region_is_on_demand(region) && rxe_odp_needs_sync(region->odp, offset, length);
}

int rxe_persist(struct rxe_accessor *acc, struct rxe_range *range, bool whole)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);
	u64 offset;

	if (!key)
		return -EACCES;
	if (whole) {
		range->va = key->va;
		range->length = key->length;
	}

	if (range->length && !rxe_key_covers(key, range->va, range->length))
		return -EACCES;
	if (!range->length || !(range->access & RDMA_ACCESS_FLUSH_PERSISTENT)) {
		smp_mb(); /* A CPU made the writes, so this makes them visible to all. */
		return 0;
	}
	offset = rxe_key_offset(key, range->va);
	if (range->length > RXE_SLICE || rxe_media_need_sync(&key->region->media) ||
	    file_needs_sync(key->region, offset, range->length))
		return -EAGAIN;
	return write_back(acc, key->region, offset, range->length);
}

int rxe_persist_tell_watch(struct rxe_accessor *acc, const struct rxe_range *range)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);

	if (!RXE_LAB || !key || !key->region->area ||
	    !rxe_key_covers(key, range->va, range->length))
		return 0;
	return rxe_watch_flush(&acc->actor, key->region->area, rxe_key_offset(key, range->va),
			       range->length, range->access & RDMA_ACCESS_FLUSH_PERSISTENT);
}

static int write_back_slices(struct rxe_accessor *acc, struct rxe_region *region, u64 offset,
			     u64 length, const bool *cancelled)
{
	while (length) {
		u32 slice = min_t(u64, length, RXE_SLICE);
		int err;

		if (READ_ONCE(*cancelled) || READ_ONCE(region->closing))
			return -EACCES;
		local_bh_disable();
		err = write_back(acc, region, offset, slice);
		local_bh_enable();
		if (!err) {
			offset += slice;
			length -= slice;
		} else if (err == -EAGAIN && rxe_region_is_on_demand(region)) {
			err = rxe_odp_fault_all(region->odp, offset, slice, false);
		}
		if (err)
			return err;
		cond_resched();
	}
	return 0;
}

int rxe_persist_slowly(struct rxe_accessor *acc, const struct rxe_range *range,
		       const bool *cancelled)
{
	u64 offset;
	struct rxe_region *region __free(rxe_region_put) = rxe_mem_get_region(acc, range, &offset);
	bool needs_sync;
	int err;

	if (!region)
		return -EACCES;
	if (rxe_region_is_on_demand(region) && rxe_odp_is_cached(region->odp))
		return rxe_odp_sync(region->odp, offset, range->length, acc->stats);
	err = write_back_slices(acc, region, offset, range->length, cancelled);
	if (err)
		return err;
	local_bh_disable();
	needs_sync = file_needs_sync(region, offset, range->length);
	local_bh_enable();
	if (needs_sync)
		err = rxe_odp_sync(region->odp, offset, range->length, acc->stats);
	return err ?: rxe_media_sync(&region->media);
}
