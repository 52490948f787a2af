/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Failures of disks' write caches. A disk that fails to flush its cache may have lost any
 * write that it held, of any file. The kernel tells only the caller, and the next flush succeeds.
 */
#ifndef RXE_MEM_CACHE_H
#define RXE_MEM_CACHE_H

#include <linux/blkdev.h>

/* The disks whose caches a region's writes pass through. */
struct rxe_caches {
	unsigned long since;	/* failures up to this number came before the region */
	unsigned int count;
	char (*disks)[DISK_NAME_LEN];
};

/* While the module is loaded, it records every failed flush of a cache, whoever asked for it. */
int rxe_caches_init(void);
void rxe_caches_exit(void);

/* Records a failure of the disk that has this name in /sys/block. Any context may call it. */
void rxe_cache_record_failure(const char *disk);

/* The whole disk that a block device or a file is on, or NULL for a filesystem like btrfs. */
const char *rxe_disk_name_of(struct file *file);

/* Adds a disk to a zeroed @caches, whose failures count from the first call. Sleeps. -ENOMEM. */
int rxe_caches_add(struct rxe_caches *caches, const char *disk);
bool rxe_caches_have_failed(const struct rxe_caches *caches);
void rxe_caches_release(struct rxe_caches *caches);

#endif
