/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What strict mode asks about memory. Call it under RCU, with bottom halves off. */
#ifndef RXE_MEM_LAB_H
#define RXE_MEM_LAB_H

#include "mem/key.h"

struct rxe_place {
	const struct mm_struct *mm;
	u64 address;		/* in that process */
	bool is_relaxed;	/* the region allows relaxed ordering */
	bool is_pinned;
};

/* Checks @range as an access would, and says where it is. Returns 0 or -EACCES. */
int rxe_mem_locate(struct rxe_accessor *acc, const struct rxe_range *range, struct rxe_place *place);
/* Whether a store to the first @size bytes of a scatter list will never have to wait for a page. */
bool rxe_mem_list_is_pinned(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 size);

/*
 * Reports a finding with the request's @facts, if the process no longer has the pages of @range.
 * Returns 0 even then; -EACCES; or -EAGAIN, if the accessor's fault has to be handled first.
 */
int rxe_mem_check_mapping(struct rxe_accessor *acc, const struct rxe_range *range,
			  const struct rxe_facts *facts);
/* The same for @size bytes of a scatter list, from @offset on. */
int rxe_mem_check_list(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 offset, u32 size,
		       u32 access, const struct rxe_facts *facts);

#endif
