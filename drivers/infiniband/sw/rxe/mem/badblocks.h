/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The known bad blocks of a region of libnvdimm. A store to one succeeds, but does not clear its
 * poison, so the data cannot be read back.
 */
#ifndef RXE_MEM_BADBLOCKS_H
#define RXE_MEM_BADBLOCKS_H

#include <linux/device.h>

struct rxe_bad_blocks;

int rxe_bad_blocks_init(void);
void rxe_bad_blocks_exit(void);

/* These sleep. The list of the region that holds @dev; NULL if there is no such region; -ENOMEM. */
struct rxe_bad_blocks *rxe_bad_blocks_get(struct device *dev);
void rxe_bad_blocks_put(struct rxe_bad_blocks *bad);

/* These two need no lock. True if the list has been read, and is empty. */
bool rxe_bad_blocks_are_none(const struct rxe_bad_blocks *bad);
/* How often the list has changed since it was first read. */
unsigned int rxe_bad_blocks_changes(const struct rxe_bad_blocks *bad);

/*
 * Sleeps. Whether a bad block lies in these pages, or the list cannot be read. With @afresh, the
 * list is read now; otherwise it may be a fifth of a second old.
 */
bool rxe_bad_blocks_overlap(struct rxe_bad_blocks *bad, unsigned long first_pfn,
			    unsigned long last_pfn, bool afresh);

#endif
