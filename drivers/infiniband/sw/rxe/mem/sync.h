/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Syncs of a file. All who ask while one is running share the next. */
#ifndef RXE_MEM_SYNC_H
#define RXE_MEM_SYNC_H

#include <linux/fs.h>

#include "stats.h"

/*
 * Returns once a sync of the bytes from @first to @last, which began after the call, has
 * ended. Sleeps. -EIO if it failed; if data may be lost, the file's mapping records that,
 * and so does its disk unless one of the file's own writes was the cause. Also -EIO, with
 * no record, if the filesystem is now mounted so that it does not flush the disk's cache.
 */
int rxe_sync_file(struct file *file, loff_t first, loff_t last, struct rxe_stats __percpu *stats);

#endif
