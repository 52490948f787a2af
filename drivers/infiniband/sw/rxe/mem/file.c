// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "mem/file.h"
#include "mem/sync.h"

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

void rxe_file_adopt(struct rxe_file *file, struct vm_area_struct *vma)
{
	file->needs_sync = vma_needs_sync(vma);
	file->view = view_of(file, vma);
	file->errors_seen = filemap_sample_wb_err(vma->vm_file->f_mapping);
}

/* A FLUSH syncs one file only: it could not find another whose mapping has since been replaced. */
bool rxe_file_can_persist(const struct rxe_file *file, struct vm_area_struct *vma)
{
	struct rxe_file_view view;

	if (!vma || !(vma_is_dax(vma) || rxe_vma_is_cached(vma)) || !(vma->vm_flags & VM_MAYSHARE))
		return false;
	if (rxe_file_is_cached(file) && READ_ONCE(file->was_unmapped))
		return false;
	if (!file->needs_sync)
		return !vma_needs_sync(vma);
	view = view_of(file, vma);
	return !memcmp(&view, &file->view, sizeof(view));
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

/*
 * On ext4 of Linux 7.3, a page whose first write-back failed can be written again and synced,
 * with success, and still read as zeros from the disk. One that is read in afresh is sound.
 */
bool rxe_file_drop_failed_pages(struct file *mapped)
{
	if (!filemap_check_wb_err(mapped->f_mapping, 0))
		return true;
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
 * The rest of a file's last page takes writes too, but is not kept. And mremap() can
 * stretch a mapping beyond the largest position, which would spoil a shared sync.
 */
static bool keeps_range(const struct rxe_file *file, struct inode *inode, u64 first, u64 last)
{
	if (rxe_file_is_cached(file) && S_ISREG(inode->i_mode) && !inode->i_nlink)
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
	if (keeps_range(file, mapped->f_mapping->host, first, last))
		err = rxe_sync_file(mapped, first, last, stats);
	if (filemap_check_wb_err(mapped->f_mapping, file->errors_seen))
		WRITE_ONCE(file->sync_failed, true);
	if (READ_ONCE(file->sync_failed) || !keeps_range(file, mapped->f_mapping->host, first, last))
		err = -EIO;
	fput(mapped);
	return err;
}
