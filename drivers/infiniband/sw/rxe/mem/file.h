/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The file under an on-demand region. A FLUSH has to sync it if its pages are only a cache
 * of a disk; or if it is DAX without MAP_SYNC, where a write fault leaves metadata uncommitted.
 * Of any kind of file, a FLUSH has to know that it still has a name, and is long enough.
 */
#ifndef RXE_MEM_FILE_H
#define RXE_MEM_FILE_H

#include <linux/fs.h>
#include <linux/xarray.h>

#include "mem/cache.h"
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
	struct rxe_caches caches;
	bool sync_failed;

	/*
	 * Of a DAX file with MAP_SYNC. It holds no reference: the inode lives while the region
	 * has a page and @is_mixed is false. A crash leaves the file at @synced_size.
	 */
	const struct inode *synchronous;
	loff_t synced_size;
	/* Pages have come from a DAX file other than @synchronous, or from that and elsewhere. */
	bool is_mixed;
	/*
	 * Does for each file with MAP_SYNC what @errors_seen does, by the address of its
	 * f_mapping. Any error counts against a file that is not here, so few need to be.
	 */
	struct xarray old_errors;
};

void rxe_file_init(struct rxe_file *file, unsigned long address);
void rxe_file_release(struct rxe_file *file);

static inline bool rxe_file_is_cached(const struct rxe_file *file)
{
	return file->view.cache;
}

/* These four need the mmap lock. Whether @vma shows a cache that is written back to somewhere. */
bool rxe_vma_is_cached(struct vm_area_struct *vma);
/* @vma is the region's first, at registration. */
void rxe_file_adopt(struct rxe_file *file, struct vm_area_struct *vma);
/* Whether a FLUSH can make writes through @vma durable, which may be NULL. */
bool rxe_file_can_persist(const struct rxe_file *file, struct vm_area_struct *vma);
/* A page from @vma, which may be NULL, is about to enter a region that needs no sync. */
void rxe_file_note_page(struct rxe_file *file, struct vm_area_struct *vma);

/* Whether a region that needs no sync has any DAX file that rxe_file_settle() could look at. */
static inline bool rxe_file_may_need_settling(const struct rxe_file *file)
{
	return file->synchronous || READ_ONCE(file->is_mixed);
}

/* True if rxe_file_settle() would do nothing. The caller has locked a page of the region. */
bool rxe_file_is_settled(const struct rxe_file *file, u64 offset, u64 length);

/* Sleeps. At registration, so that the errors which a DAX file has reported fail no FLUSH. */
void rxe_file_excuse_old_errors(struct rxe_file *file, struct file *mapped);
bool rxe_file_has_had_error(struct file *mapped);
/* Sleeps. Empties the cache of a file that has had an error. False if pages stay. */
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
 * -EIO if @mm no longer maps the file there, if the file ends sooner or has been deleted,
 * if its filesystem no longer flushes the disk, or if any sync of it or of the disk has failed.
 */
int rxe_file_sync(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length,
		  struct rxe_stats __percpu *stats);

/*
 * For a region that needs no sync: -EIO if a DAX file in the range ends sooner, has been deleted
 * or has had an error. Otherwise makes the length of each durable, which no write fault may have.
 */
int rxe_file_settle(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length,
		    struct rxe_stats __percpu *stats);

#endif
