/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The file under an on-demand region. Without MAP_SYNC, a write fault leaves its
 * metadata uncommitted, so a FLUSH has to sync it.
 */
#ifndef RXE_MEM_FILE_H
#define RXE_MEM_FILE_H

#include <linux/fs.h>

/* Which bytes of which file an address range shows. It holds no reference. */
struct rxe_file_view {
	dev_t dev;
	u32 generation;
	u64 ino;
	loff_t start;	/* the file position of the region's first page */
};

struct rxe_file {
	unsigned long address;	/* of the region's first page */
	bool needs_sync;
	struct rxe_file_view view;
	errseq_t errors_seen;	/* it never advances, so an error stands */
	bool sync_failed;
};

/* These two need the mmap lock. @vma is the region's first, at registration. */
void rxe_file_adopt(struct rxe_file *file, struct vm_area_struct *vma);
/* Whether a FLUSH can make writes through @vma durable, which may be NULL. */
bool rxe_file_can_persist(const struct rxe_file *file, struct vm_area_struct *vma);

/* Sleeps. -EIO if @mm no longer maps the file there, or if any sync of it has failed. */
int rxe_file_sync(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length);

#endif
