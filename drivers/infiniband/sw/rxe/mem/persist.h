/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Making what was written to a region survive a power cut. */
#ifndef RXE_MEM_PERSIST_H
#define RXE_MEM_PERSIST_H

#include "mem/key.h"

/*
 * With bottom halves off: checks a FLUSH, and does it if that is quick. For a @whole
 * region, @range becomes all that the key covers. Returns 0; -EACCES; -EIO if the
 * range cannot be made persistent; or -EAGAIN if rxe_persist_slowly() has to do it.
 */
int rxe_persist(struct rxe_accessor *acc, struct rxe_range *range, bool whole);

/* With bottom halves off: a FLUSH of @range has succeeded. Returns as rxe_watch_flush(). */
int rxe_persist_tell_watch(struct rxe_accessor *acc, const struct rxe_range *range);

/* As rxe_persist(), in a job: it sleeps. Once *@cancelled is set, it gives up with -EACCES. */
int rxe_persist_slowly(struct rxe_accessor *acc, const struct rxe_range *range,
		       const bool *cancelled);

#endif
