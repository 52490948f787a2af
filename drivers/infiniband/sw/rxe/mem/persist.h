/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Making what was written to a region survive a power cut. */
#ifndef RXE_MEM_PERSIST_H
#define RXE_MEM_PERSIST_H

#include "mem/key.h"

/* The most that is written back between two fences, and without yielding. */
#define RXE_PERSIST_SLICE SZ_256K

/*
 * Checks a FLUSH and does it, if that is quick. For a @whole region, @range
 * becomes all that the key covers. Returns 0; -EACCES; -EIO if the range cannot
 * be made persistent; or -EAGAIN if rxe_persist_slowly() has to do it.
 */
int rxe_persist(struct rxe_accessor *acc, struct rxe_range *range, bool whole);

/* Sleeps, and is called with bottom halves on. Gives up once *@cancelled is set. */
int rxe_persist_slowly(struct rxe_accessor *acc, const struct rxe_range *range,
		       const bool *cancelled);

/*
 * Starts the write-back of some cache lines of one page. Only rxe_persist_fence()
 * awaits it. -EIO if the page has a memory error.
 */
int rxe_persist_lines(void *start, size_t size);
void rxe_persist_fence(void);

#endif
