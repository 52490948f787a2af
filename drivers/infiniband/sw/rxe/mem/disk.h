/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The filesystem and the disks beneath a file, and whether a sync of it survives a power cut. */
#ifndef RXE_MEM_DISK_H
#define RXE_MEM_DISK_H

#include <linux/fs.h>
#include <rdma/rxe_refusal.h>

#include "mem/cache.h"

/*
 * Why a FLUSH may not rely on this block device or regular file, DAX or not, if it may not.
 * If it may, the disks on whose caches it depends are added to @caches.
 * It sleeps, and looks paths up as the calling process: the mmap lock must not be held.
 */
enum rxe_refusal rxe_disk_refusal(struct file *file, struct rxe_caches *caches);

/*
 * False if the file's filesystem is now mounted with nobarrier, so that a sync leaves data in
 * the disk's cache. Call it after each sync. It may sleep, and needs no process.
 */
bool rxe_disk_still_flushes(struct file *file);

#endif
