// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "mem/file.h"
#include "mem/sync.h"

void rxe_file_init(struct rxe_file *file, unsigned long address)
{
	file->address = address;
	xa_init_flags(&file->old_errors, XA_FLAGS_ACCOUNT);
}

void rxe_file_release(struct rxe_file *file)
{
	xa_destroy(&file->old_errors);
	rxe_caches_release(&file->caches);
}

bool rxe_vma_is_cached(struct vm_area_struct *vma)
{
	umode_t mode = vma && vma->vm_file ? file_inode(vma->vm_file)->i_mode : 0;

	return (S_ISREG(mode) || S_ISBLK(mode)) && !vma_is_dax(vma) &&
	       mapping_can_writeback(vma->vm_file->f_mapping);
}

static bool vma_needs_sync(struct vm_area_struct *vma)
{
	return rxe_vma_is_cached(vma) || (vma_is_fsdax(vma) && !(vma->vm_flags & VM_SYNC));
}

static struct rxe_file_view view_of(const struct rxe_file *file, struct vm_area_struct *vma)
{
	struct inode *inode = file_inode(vma->vm_file);

	return (struct rxe_file_view){
		.dev = inode->i_sb->s_dev,
		.generation = inode->i_generation,
		.ino = inode->i_ino,
		.cache = rxe_vma_is_cached(vma) ? vma->vm_file->f_mapping : NULL,
		.start = ((loff_t)vma->vm_pgoff << PAGE_SHIFT) +
			 (long)(file->address - vma->vm_start),
	};
}

static bool shows_view(const struct rxe_file *file, struct vm_area_struct *vma)
{
	struct rxe_file_view view = view_of(file, vma);

	return !memcmp(&view, &file->view, sizeof(view));
}

static bool shows_synchronous_file(const struct rxe_file *file, struct vm_area_struct *vma)
{
	return vma && vma_is_fsdax(vma) && file_inode(vma->vm_file) == file->synchronous &&
	       shows_view(file, vma);
}

void rxe_file_adopt(struct rxe_file *file, struct vm_area_struct *vma)
{
	file->needs_sync = vma_needs_sync(vma);
	file->view = view_of(file, vma);
	file->errors_seen = filemap_sample_wb_err(vma->vm_file->f_mapping);
	if (vma_is_fsdax(vma) && !file->needs_sync)
		file->synchronous = file_inode(vma->vm_file);
}

void rxe_file_note_page(struct rxe_file *file, struct vm_area_struct *vma)
{
	if (file->synchronous ? !shows_synchronous_file(file, vma) : vma && vma_is_fsdax(vma))
		WRITE_ONCE(file->is_mixed, true);
}

/* A FLUSH syncs one file only: it could not find another whose mapping has since been replaced. */
bool rxe_file_can_persist(const struct rxe_file *file, struct vm_area_struct *vma)
{
	if (!vma || !(vma_is_dax(vma) || rxe_vma_is_cached(vma)) || !(vma->vm_flags & VM_MAYSHARE))
		return false;
	if (rxe_file_is_cached(file) && READ_ONCE(file->was_unmapped))
		return false;
	return file->needs_sync ? shows_view(file, vma) : !vma_needs_sync(vma);
}

/* The file is held only for a call, or it would keep its filesystem mounted. */
struct file *rxe_file_get(const struct rxe_file *file, struct mm_struct *mm, u64 offset)
{
	struct vm_area_struct *vma;
	struct file *mapped = NULL;

	if (!mmget_not_zero(mm))
		return NULL;
	mmap_read_lock(mm);
	vma = vma_lookup(mm, file->address + offset);
	if (rxe_file_can_persist(file, vma))
		mapped = get_file(vma->vm_file);
	mmap_read_unlock(mm);
	mmput_async(mm);
	return mapped;
}

/* If there is no memory for the entry, FLUSHes of the file fail, which is the safe side. */
void rxe_file_excuse_old_errors(struct rxe_file *file, struct file *mapped)
{
	errseq_t seen = filemap_sample_wb_err(mapped->f_mapping);

	if (seen)
		xa_store(&file->old_errors, (unsigned long)mapped->f_mapping, xa_mk_value(seen),
			 GFP_KERNEL_ACCOUNT);
}

static bool has_new_error(struct rxe_file *file, struct file *mapped)
{
	void *seen = xa_load(&file->old_errors, (unsigned long)mapped->f_mapping);

	return filemap_check_wb_err(mapped->f_mapping, seen ? xa_to_value(seen) : 0);
}

bool rxe_file_has_had_error(struct file *mapped)
{
	return filemap_check_wb_err(mapped->f_mapping, 0);
}

/*
 * On ext4 of Linux 7.3, a page whose first write-back failed can be written again and synced,
 * with success, and still read as zeros from the disk. One that is read in afresh is sound.
 */
bool rxe_file_drop_failed_pages(struct file *mapped)
{
	filemap_write_and_wait(mapped->f_mapping);
	return !invalidate_inode_pages2(mapped->f_mapping);
}

void rxe_file_read_in(const struct rxe_file *file, struct mm_struct *mm, unsigned long first,
		      unsigned long last, bool write)
{
	unsigned int flags = FAULT_FLAG_REMOTE | (write ? FAULT_FLAG_WRITE : 0);
	bool unlocked;

	mmap_read_lock(mm);
	for (unsigned long page = first; page <= last; page++) {
		unsigned long address = file->address + page * PAGE_SIZE;

		if (!rxe_file_can_persist(file, vma_lookup(mm, address)) ||
		    fixup_user_fault(mm, address, flags, &unlocked))
			break;
	}
	mmap_read_unlock(mm);
}

/*
 * A crash frees a deleted file. The rest of a file's last page takes writes, but is not kept.
 * And mremap() can stretch a mapping beyond the largest position, which would spoil a shared sync.
 */
static bool keeps_range(const struct inode *inode, u64 first, u64 last)
{
	if (S_ISREG(inode->i_mode) && !READ_ONCE(inode->i_nlink))
		return false;
	return first <= last && last < i_size_read(inode);
}

int rxe_file_sync(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length,
		  struct rxe_stats __percpu *stats)
{
	struct file *mapped = READ_ONCE(file->sync_failed) ? NULL : rxe_file_get(file, mm, offset);
	u64 first = file->view.start + offset, last = first + length - 1;
	int err = -EIO;

	if (!mapped)
		return -EIO;
	if (keeps_range(mapped->f_mapping->host, first, last))
		err = rxe_sync_file(mapped, first, last, stats);
	if (filemap_check_wb_err(mapped->f_mapping, file->errors_seen) ||
	    rxe_caches_have_failed(&file->caches))
		WRITE_ONCE(file->sync_failed, true);
	if (READ_ONCE(file->sync_failed) || !keeps_range(mapped->f_mapping->host, first, last))
		err = -EIO;
	fput(mapped);
	return err;
}

bool rxe_file_is_settled(const struct rxe_file *file, u64 offset, u64 length)
{
	u64 first = file->view.start + offset;

	return !READ_ONCE(file->is_mixed) && !READ_ONCE(file->sync_failed) &&
	       i_size_read(file->synchronous) == READ_ONCE(file->synced_size) &&
	       keeps_range(file->synchronous, first, first + length - 1);
}

/* Settles the mapping at *@address, as far as @end, and moves *@address past it. */
static int settle_mapping(struct rxe_file *file, struct mm_struct *mm, unsigned long *address,
			  unsigned long end, struct rxe_stats __percpu *stats)
{
	struct vm_area_struct *vma;
	struct file *mapped;
	u64 first, last;
	bool is_own;
	loff_t size;
	int err = -EIO;

	mmap_read_lock(mm);
	vma = vma_lookup(mm, *address);
	if (!vma || !vma_is_fsdax(vma)) {
		*address = vma ? vma->vm_end : end;
		mmap_read_unlock(mm);
		return vma ? 0 : -EIO;
	}
	mapped = get_file(vma->vm_file);
	is_own = shows_synchronous_file(file, vma);
	first = ((u64)vma->vm_pgoff << PAGE_SHIFT) + (*address - vma->vm_start);
	last = first + (min(end, vma->vm_end) - *address) - 1;
	*address = vma->vm_end;
	mmap_read_unlock(mm);

	size = i_size_read(file_inode(mapped));
	if (keeps_range(file_inode(mapped), first, last)) {
		/* The data has been written back already. A sync of any byte commits the length. */
		err = rxe_sync_file(mapped, last, last, stats);
		if (err || has_new_error(file, mapped))
			WRITE_ONCE(file->sync_failed, true);
	}
	if (READ_ONCE(file->sync_failed))
		err = -EIO;
	if (!err && is_own)
		WRITE_ONCE(file->synced_size, size);
	fput(mapped);
	return err;
}

int rxe_file_settle(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length,
		    struct rxe_stats __percpu *stats)
{
	unsigned long address = file->address + offset, end = address + length;
	int err = 0;

	if (!mmget_not_zero(mm))
		return -EIO;
	while (address < end && !err)
		err = settle_mapping(file, mm, &address, end, stats);
	mmput_async(mm);
	return err;
}
