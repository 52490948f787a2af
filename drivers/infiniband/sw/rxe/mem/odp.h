/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* On-demand regions: a page table of our own that follows the process's. */
#ifndef RXE_MEM_ODP_H
#define RXE_MEM_ODP_H

#include "mem/region.h"

/* Sets @region->odp, and its refusal if it is not persistent. */
int rxe_odp_create(struct rxe_region *region, u64 start, u64 length);
void rxe_odp_destroy(struct rxe_odp *odp);

/*
 * The address of the byte at @offset, or NULL if its page needs a fault. *@size
 * is cut to the page, which stays until rxe_odp_unmap(). Bottom halves are off.
 */
void *rxe_odp_map(struct rxe_odp *odp, u64 offset, u32 *size, bool write);
void rxe_odp_unmap(struct rxe_odp *odp);

/* Writes back as much. -EAGAIN if it needs a fault, -EIO if it is not persistent. */
int rxe_odp_write_back(struct rxe_odp *odp, u64 offset, u32 *size);

/* Pages in the first page of a range, and some more if it can. These sleep. */
int rxe_odp_fault(struct rxe_odp *odp, u64 offset, u64 length, bool write);
int rxe_odp_fault_all(struct rxe_odp *odp, u64 offset, u32 length, bool write);

/* Whether the region lies in a file that is durable only once it is synced. */
bool rxe_odp_needs_sync(const struct rxe_odp *odp);
int rxe_odp_sync(struct rxe_odp *odp, u64 offset, u64 length);

#endif
