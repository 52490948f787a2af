/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Making rings, and letting users map them. */
#ifndef RXE_VERBS_RING_H
#define RXE_VERBS_RING_H

#include "abi/ring.h"

/*
 * A ring for at least @entries of @entry_size bytes. With @udata it is a user's,
 * and @info says where to map it. Sleeps. After -ENOMEM it must be destroyed too.
 */
int rxe_ring_create(struct rxe_ring *ring, u32 entries, size_t entry_size, struct ib_udata *udata,
		    struct mminfo *info);

/* A user's mapping keeps its pages. A ring that was never created is all zeros. */
void rxe_ring_destroy(struct rxe_ring *ring);

/*
 * Moves the @count entries from @first on into the empty @fresh, and swaps the
 * two rings. The caller keeps the kernel's side of @ring still.
 */
void rxe_ring_replace(struct rxe_ring *ring, struct rxe_ring *fresh, u32 first, u32 count);

/* Writes a verb's response, if a user called it. -EINVAL if it does not fit, or -EFAULT. */
int rxe_reply(struct ib_udata *udata, const void *response, size_t size);

#endif
