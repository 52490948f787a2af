/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Which files' page caches are under regions, and the two hazards that only this list can catch. */
#ifndef RXE_MEM_USE_H
#define RXE_MEM_USE_H

#include <linux/fs.h>

enum rxe_use_kind {
	RXE_USE_ON_DEMAND,
	/*
	 * These two exclude each other. Before Linux 6.5 a file's pages can be pinned for
	 * writing, but a write through the pin dirties no page, so a sync would pass it by.
	 */
	RXE_USE_PERSISTENT,
	RXE_USE_PINNED,
};

/* While the module is loaded, it reports the write-backs of these files that ext4 does not. */
int rxe_uses_init(void);
void rxe_uses_exit(void);

/* Adds to a region's list of @uses. Sleeps. -EBUSY if another use excludes this one; -ENOMEM. */
int rxe_use_add(struct list_head *uses, struct file *file, enum rxe_use_kind kind);
void rxe_uses_release(struct list_head *uses);

#endif
