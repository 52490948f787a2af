/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* On-demand regions: a page table of our own that follows the process's. */
#ifndef RXE_MEM_ODP_H
#define RXE_MEM_ODP_H

#include "mem/region.h"
#include "stats.h"

/*
 * Sets @region->odp for the current process, and the region's refusal if it is not
 * persistent. Sleeps. -EINVAL for a bad range, -EOPNOTSUPP for an implicit one, -ENOMEM.
 */
int rxe_odp_create(struct rxe_region *region, u64 start, u64 length, int access);
/* Sleeps. Nobody is using the region any more. */
void rxe_odp_destroy(struct rxe_odp *odp);

/*
 * With bottom halves off: the address of the byte at @offset, with *@size cut to
 * the page. The page cannot leave until it is unlocked. NULL if it needs a fault,
 * and then nothing is locked.
 */
void *rxe_odp_lock_page(struct rxe_odp *odp, u64 offset, u32 *size, bool write);
void rxe_odp_unlock_page(struct rxe_odp *odp);

/*
 * With bottom halves off: starts to write back *@size bytes at @offset, cut to the
 * page. -EAGAIN if the page needs a fault, -EIO if it is not persistent.
 */
int rxe_odp_write_back(struct rxe_odp *odp, u64 offset, u32 *size);

/*
 * These sleep, take the owner's mmap lock, and return 0 or -EACCES. The first pages
 * in a range's first page, and up to a slice if it can; the second all, of at most a slice.
 */
int rxe_odp_fault(struct rxe_odp *odp, u64 offset, u64 length, bool write);
int rxe_odp_fault_all(struct rxe_odp *odp, u64 offset, u32 length, bool write);

/* With bottom halves off: whether the range is durable only after rxe_odp_sync(). See file.h. */
bool rxe_odp_needs_sync(struct rxe_odp *odp, u64 offset, u64 length);
/* Whether that is all it takes, because the pages are only a cache of a disk. */
bool rxe_odp_is_cached(const struct rxe_odp *odp);
/* Sleeps. Returns 0 or -EIO. */
int rxe_odp_sync(struct rxe_odp *odp, u64 offset, u64 length, struct rxe_stats __percpu *stats);

#endif
