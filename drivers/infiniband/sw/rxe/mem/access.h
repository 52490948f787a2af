/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Reading and writing through keys, under RCU with bottom halves off unless a
 * call is said to sleep. Each locks the key meanwhile. It returns 0, -EACCES if
 * the key does not allow it, -EIO after a memory error, or -EAGAIN if the range in
 * the accessor's fault must be paged in first. After any error, the fault says where.
 */
#ifndef RXE_MEM_ACCESS_H
#define RXE_MEM_ACCESS_H

#include "mem/key.h"
#include "wire/packet.h"

/* Each moves the first @size bytes of @range. */
int rxe_mem_load(struct rxe_accessor *acc, const struct rxe_range *range, struct rxe_payloads *to,
		 u32 size);
int rxe_mem_store(struct rxe_accessor *acc, const struct rxe_range *range,
		  struct rxe_payloads *from, u32 size);

/* Copy @size bytes out of or into a scatter list, from @offset on. The list is long enough. */
int rxe_mem_gather(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 offset,
		   struct rxe_payloads *to, u32 size);
int rxe_mem_scatter(struct rxe_accessor *acc, const struct rxe_sge *sges, u32 offset,
		    struct rxe_payloads *from, u32 size);

enum rxe_atomic_op {
	RXE_ATOMIC_STORE,
	RXE_ATOMIC_ADD,
	RXE_ATOMIC_SWAP_IF,
};

struct rxe_atomic {
	enum rxe_atomic_op op;
	u64 operand, compare;
	u64 original;
};

/* Also -EINVAL, if the word is not aligned. */
int rxe_mem_atomic(struct rxe_accessor *acc, const struct rxe_range *range,
		   struct rxe_atomic *atomic);

/* Pages in the start of @range. Sleeps, and is called with bottom halves on. */
int rxe_mem_fault(struct rxe_accessor *acc, const struct rxe_range *range);

/*
 * Checks that @range is in an on-demand region, and if @fault pages all of it in.
 * Sleeps. Returns 0, or what ibv_advise_mr() should: -EFAULT, -EINVAL or -EINTR.
 */
int rxe_mem_prefetch(struct rxe_accessor *acc, const struct rxe_range *range, bool fault);

/* From process context: the region behind @range, to be put afterwards; or NULL. */
struct rxe_region *rxe_mem_get_region(struct rxe_accessor *acc, const struct rxe_range *range,
				      u64 *offset);

/* The address of the byte at @offset. *@size is cut to what is contiguous. */
static inline void *rxe_region_address(const struct rxe_region *region, u64 offset, u32 *size)
{
	u64 page_size = BIT_ULL(region->page_shift);
	u64 within = offset & (page_size - 1);

	if (region->kind == RXE_REGION_DMA)
		return (void *)(uintptr_t)offset;
	*size = min_t(u64, *size, page_size - within);
	return region->pages[offset >> region->page_shift] + within;
}

#endif
