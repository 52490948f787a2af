// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/file.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "mem/file.h"

static bool vma_needs_sync(struct vm_area_struct *vma)
{
	return vma_is_fsdax(vma) && !(vma->vm_flags & VM_SYNC);
}

static struct rxe_file_view view_of(const struct rxe_file *file, struct vm_area_struct *vma)
{
	struct inode *inode = file_inode(vma->vm_file);

	return (struct rxe_file_view){
		.dev = inode->i_sb->s_dev,
		.generation = inode->i_generation,
		.ino = inode->i_ino,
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

	if (!vma || !vma_is_dax(vma) || !(vma->vm_flags & VM_MAYSHARE))
		return false;
	if (!file->needs_sync)
		return !vma_needs_sync(vma);
	view = view_of(file, vma);
	return !memcmp(&view, &file->view, sizeof(view));
}

/* An error is reported once to each open file, so leave the application's alone. */
static int sync_range(struct rxe_file *file, struct file *mapped, loff_t position, u64 length)
{
	struct file *own = dentry_open(&mapped->f_path, O_RDONLY | O_LARGEFILE, mapped->f_cred);

	if (IS_ERR(own))
		return -EIO;
	if (vfs_fsync_range(own, position, position + length - 1, true) ||
	    filemap_check_wb_err(mapped->f_mapping, file->errors_seen))
		WRITE_ONCE(file->sync_failed, true);
	__fput_sync(own);
	return READ_ONCE(file->sync_failed) ? -EIO : 0;
}

/* The file is held only for the call, or it would keep its filesystem mounted. */
int rxe_file_sync(struct rxe_file *file, struct mm_struct *mm, u64 offset, u64 length)
{
	struct vm_area_struct *vma;
	struct file *mapped = NULL;
	int err;

	if (!mmget_not_zero(mm))
		return -EIO;
	mmap_read_lock(mm);
	vma = vma_lookup(mm, file->address + offset);
	if (rxe_file_can_persist(file, vma))
		mapped = get_file(vma->vm_file);
	mmap_read_unlock(mm);
	mmput_async(mm);
	if (!mapped)
		return -EIO;

	err = sync_range(file, mapped, file->view.start + offset, length);
	fput(mapped);
	return err;
}
