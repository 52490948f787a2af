/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The file under an on-demand region. A FLUSH has to sync it if its pages are only a cache
 * of a disk; or if it is DAX without MAP_SYNC, where a write fault leaves metadata uncommitted.
 */
#ifndef RXE_MEM_FILE_H
#define RXE_MEM_FILE_H

#include <linux/fs.h>

#include "stats.h"

/* Which bytes of which file an address range shows. It holds no reference. */
struct rxe_file_view {
	dev_t dev;
	u32 generation;
	u64 ino;
	/* Of a cached file, since btrfs gives a snapshot's files the same numbers. */
	const struct address_space *cache;
	loff_t start;	/* the file position of the region's first page */
};

struct rxe_file {
	unsigned long address;	/* of the region's first page */
	bool needs_sync;
	/*
	 * Some of the region has been unmapped. A cached file may then have left memory,
	 * and taken with it the record of a write-back that failed.
	 */
	bool was_unmapped;
	struct rxe_file_view view;
	errseq_t errors_seen;	/* it never advances, so an error stands */
	bool sync_failed;
};

static inline bool rxe_file_is_cached(const struct rxe_file *file)
{
	return file->view.cache;
}

/* These three need the mmap lock. Whether @vma shows a cache that is written back to somewhere. */
bool rxe_vma_is_cached(struct vm_area_struct *vma);
/* @vma is the region's first, at registration. */
void rxe_file_adopt(struct rxe_file *file, struct vm_area_struct *vma);
/* Whether a FLUSH can make writes through @vma durable, which may be NULL. */
bool rxe_file_can_persist(const struct rxe_file *file, struct vm_area_struct *vma);

/* Sleeps. If a write-back of it has ever failed, empties its cache. False if pages stay. */
bool rxe_file_drop_failed_pages(struct file *mapped);

/* The rest sleep, and take the mmap lock. The file at @offset, to be put; NULL if it is gone. */
struct file *rxe_file_get(const struct rxe_file *file, struct mm_struct *mm, u64 offset);

/*
 * Faults in what it can of these pages of a cached file, and lets the mmap lock go while
 * it waits for the disk, as hmm_range_fault() would not. The caller keeps @mm in use.
 */
void rxe_file_read_in(const struct rxe_file *file, struct mm_struct *mm, unsigned long first,
		      unsigned long last, bool write);

/*
 * -EIO if @mm no longer maps the file there, if the file ends sooner, if it is
 * cached and has been deleted, or if any sync of it has failed.
 */
int rxe_file_sync(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length,
		  struct rxe_stats __percpu *stats);

#endif
