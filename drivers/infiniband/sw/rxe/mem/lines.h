/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Cache lines of persistent memory. These work in any context. */
#ifndef RXE_MEM_LINES_H
#define RXE_MEM_LINES_H

#include <linux/libnvdimm.h>
#include <linux/mm.h>

/* The most that is written back between two fences, or paged in at once, without yielding. */
#define RXE_SLICE SZ_256K

/*
 * Whether the kernel knows that the page at @address has a memory error. DAX
 * pages stay in their regions after one, but leave the kernel's own mapping.
 */
static inline bool rxe_page_is_poisoned(const void *address)
{
	struct page *page = virt_to_page(address);

	return unlikely(PageHWPoison(page) || PageHWPoison(compound_head(page)));
}

/*
 * Starts the write-back of some lines of one page; -EIO if it is poisoned. Only
 * rxe_lines_fence(), on the same CPU, awaits it.
 */
static inline int rxe_lines_write_back(void *start, size_t size)
{
	if (rxe_page_is_poisoned(start))
		return -EIO;
	arch_wb_cache_pmem(start, size);
	return 0;
}

static inline void rxe_lines_fence(void)
{
	pmem_wmb();
}

#endif
