// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "lab/mapping.h"
#include "lab/subject.h"
#include "mem/lab.h"

int rxe_mem_locate(struct rxe_accessor *acc, const struct rxe_range *range, struct rxe_place *place)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);

	if (!key || !rxe_key_covers(key, range->va, range->length))
		return -EACCES;
	place->mm = key->region->mm;
	place->address = key->region->start + rxe_key_offset(key, range->va);
	place->is_relaxed = key->access & IB_ACCESS_RELAXED_ORDERING;
	place->is_pinned = !rxe_region_is_on_demand(key->region);
	return 0;
}

bool rxe_mem_list_is_pinned(struct rxe_accessor *acc, const struct rxe_sge *sge, u32 size)
{
	for (; size; sge++) {
		struct rxe_range range = { sge->addr, min(size, sge->length), sge->lkey,
					   IB_ACCESS_LOCAL_WRITE };
		struct rxe_place place;

		if (range.length && (rxe_mem_locate(acc, &range, &place) || !place.is_pinned))
			return false;
		size -= range.length;
	}
	return true;
}

int rxe_mem_check_mapping(struct rxe_accessor *acc, const struct rxe_range *range,
			  const struct rxe_facts *facts)
{
	struct rxe_key *key __free(rxe_key_unlock) = rxe_key_lock(acc, range->key, range->access);
	struct rxe_facts finding;
	u64 stale;
	int err;

	acc->fault = *range;
	if (!key || !rxe_key_covers(key, range->va, range->length))
		return -EACCES;
	if (!RXE_WATCHES_MAPPINGS || !key->region->mapping || !range->length)
		return 0;
	err = rxe_mapping_check(key->region->mapping, rxe_key_offset(key, range->va), range->length,
				&stale);
	if (err != -ESTALE)
		return err;
	finding = *facts;
	finding.cause = RXE_CAUSE_stale_mapping;
	finding.address = range->va;
	finding.key = range->key;
	finding.values[0] = stale;
	rxe_subject_find(acc->subject, RXE_CHECK_MAPPING, &finding);
	return 0;
}

int rxe_mem_check_list(struct rxe_accessor *acc, const struct rxe_sge *sge, u32 offset, u32 size,
		       u32 access, const struct rxe_facts *facts)
{
	int err = 0;

	for (; size && !err; sge++) {
		u32 skip = min(offset, sge->length), piece = min(size, sge->length - skip);
		struct rxe_range range = { sge->addr + skip, piece, sge->lkey, access };

		if (piece)
			err = rxe_mem_check_mapping(acc, &range, facts);
		offset -= skip;
		size -= piece;
	}
	return err;
}
