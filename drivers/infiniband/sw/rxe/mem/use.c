// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/hashtable.h>
#include <linux/pagemap.h>
#include <linux/slab.h>

#include "mem/hook.h"
#include "mem/use.h"

/* The flag of ext4_map_blocks() with which it allocates blocks, or marks them as written. */
#define EXT4_GET_BLOCKS_CREATE 1

/* It holds no reference, so the numbers tell the file from a later one at the same address. */
struct use {
	const struct inode *inode;
	u64 ino;
	u32 generation;
	enum rxe_use_kind kind;
	struct hlist_node in_table;
	struct list_head in_region;
};

static DEFINE_HASHTABLE(table, 8);
static DEFINE_SPINLOCK(table_lock);

/* @kinds is a mask. */
static bool is_used(const struct inode *inode, unsigned long kinds)
{
	struct use *use;

	lockdep_assert_held(&table_lock);

	hash_for_each_possible(table, use, in_table, (unsigned long)inode)
		if (use->inode == inode && use->ino == inode->i_ino &&
		    use->generation == inode->i_generation && kinds & BIT(use->kind))
			return true;
	return false;
}

int rxe_use_add(struct list_head *uses, struct file *file, enum rxe_use_kind kind)
{
	static const unsigned long excluded_by[] = {
		[RXE_USE_PERSISTENT] = BIT(RXE_USE_PINNED),
		[RXE_USE_PINNED] = BIT(RXE_USE_PERSISTENT),
	};
	struct use *use = kmalloc(sizeof(*use), GFP_KERNEL_ACCOUNT);
	const struct inode *inode = file->f_mapping->host;

	if (!use)
		return -ENOMEM;
	*use = (struct use){
		.inode = inode,
		.ino = inode->i_ino,
		.generation = inode->i_generation,
		.kind = kind,
	};

	guard(spinlock)(&table_lock);
	if (excluded_by[kind] && is_used(inode, excluded_by[kind])) {
		kfree(use);
		return -EBUSY;
	}
	hash_add(table, &use->in_table, (unsigned long)inode);
	list_add(&use->in_region, uses);
	return 0;
}

void rxe_uses_release(struct list_head *uses)
{
	struct use *use, *next;

	list_for_each_entry_safe(use, next, uses, in_region) {
		scoped_guard(spinlock, &table_lock)
			hash_del(&use->in_table);
		kfree(use);
	}
}

/*
 * If ext4 cannot map blocks during a write-back, as when an extent block is unreadable, it
 * discards the dirty pages or leaves their blocks unwritten, and records no error in the file.
 * The pages are still locked or under write-back here, so no sync can have passed them yet.
 */
static void on_ext4_mapped(void *unused, struct inode *inode, unsigned int flags, void *map,
			   int result)
{
	/* ext4 keeps the pages after these, or fails the write before there are any. */
	if (likely(result >= 0) || !(flags & EXT4_GET_BLOCKS_CREATE) || result == -ENOMEM ||
	    result == -EAGAIN || result == -ENOSPC || result == -EDQUOT)
		return;
	guard(spinlock)(&table_lock);
	if (is_used(inode, ULONG_MAX))
		filemap_set_wb_err(inode->i_mapping, -EIO);
}

/* A file has either extents or indirect blocks. */
static struct rxe_hook extent_hook = {
	.name = "ext4_ext_map_blocks_exit",
	.function = on_ext4_mapped,
};

static struct rxe_hook indirect_hook = {
	.name = "ext4_ind_map_blocks_exit",
	.function = on_ext4_mapped,
};

int rxe_uses_init(void)
{
	int err = rxe_hook_attach(&extent_hook);

	if (err)
		return err;
	err = rxe_hook_attach(&indirect_hook);
	if (err)
		rxe_hook_detach(&extent_hook);
	return err;
}

void rxe_uses_exit(void)
{
	rxe_hook_detach(&indirect_hook);
	rxe_hook_detach(&extent_hook);
}
