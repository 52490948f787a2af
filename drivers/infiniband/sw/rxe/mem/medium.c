// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/blkdev.h>
#include <linux/cdev.h>
#include <linux/dax.h>
#include <linux/ioport.h>
#include <linux/memremap.h>
#include <linux/mm.h>
#include <linux/rculist.h>
#include <linux/slab.h>

#include "mem/medium.h"
#include "params.h"

static struct device *device_behind(struct page *page, struct vm_area_struct *vma)
{
	struct inode *inode;

	/* The mapping may have been replaced since it gave us the page. */
	if (!vma || !vma_is_dax(vma) || page_folio(page)->mapping != vma->vm_file->f_mapping)
		return NULL;
	inode = file_inode(vma->vm_file);
	if (S_ISCHR(inode->i_mode))
		return inode->i_cdev ? kobj_to_dev(inode->i_cdev->kobj.parent) : NULL;
	return inode->i_sb->s_bdev ? disk_to_dev(inode->i_sb->s_bdev->bd_disk) : NULL;
}

static bool lies_in(const struct dev_pagemap *pagemap, unsigned long descriptor)
{
	for (int i = 0; i < pagemap->nr_range; i++)
		if (region_intersects(pagemap->ranges[i].start, range_len(&pagemap->ranges[i]),
				      IORESOURCE_MEM, descriptor) != REGION_INTERSECTS)
			return false;
	return true;
}

static enum rxe_refusal judge_medium(const struct rxe_medium *medium, struct device *dev)
{
	const struct dev_pagemap *pagemap = medium->pagemap;

	if (!IS_ENABLED(CONFIG_ARCH_HAS_PMEM_API))
		return RXE_REFUSAL_NO_WRITE_BACK;
	if (pagemap->type != MEMORY_DEVICE_GENERIC && pagemap->type != MEMORY_DEVICE_FS_DAX)
		return RXE_REFUSAL_NOT_DAX;
	if (!dev)
		return RXE_REFUSAL_UNKNOWN_DAX;
	if (rxe_nvdimm_is_unarmed(dev))
		return RXE_REFUSAL_UNARMED;
	if (!medium->host_disk && !rxe_cpu_can_persist())
		return RXE_REFUSAL_CPU;
	if (medium->host_disk || lies_in(pagemap, IORES_DESC_PERSISTENT_MEMORY))
		return RXE_REFUSAL_NONE;
	if (lies_in(pagemap, IORES_DESC_PERSISTENT_MEMORY_LEGACY))
		return READ_ONCE(rxe_trust_memmap) ? RXE_REFUSAL_NONE : RXE_REFUSAL_MEMMAP;
	/* It may be virtio-pmem beneath the device mapper, which the owner's sync does reach. */
	if (pagemap->type == MEMORY_DEVICE_FS_DAX && !rxe_nvdimm_region(dev))
		return RXE_REFUSAL_STACKED_DAX;
	return RXE_REFUSAL_VOLATILE_DAX;
}

static struct rxe_medium *find_medium(struct list_head *media, struct page *page)
{
	struct rxe_medium *medium;

	list_for_each_entry(medium, media, node)
		if (medium->pagemap == rxe_page_pagemap(page))
			return medium;
	return NULL;
}

static struct rxe_medium *add_medium(struct list_head *media, struct page *page, struct device *dev)
{
	struct rxe_medium *medium = kzalloc(sizeof(*medium), GFP_KERNEL_ACCOUNT);

	if (!medium)
		return ERR_PTR(-ENOMEM);
	medium->pagemap = rxe_get_pagemap(page_to_pfn(page));
	if (!medium->pagemap) {
		kfree(medium);
		return ERR_PTR(-EFAULT);
	}
	/* The pagemap keeps its device bound, and so the disk's. */
	medium->host_disk = rxe_host_disk_get(dev, &medium->errors_seen);
	if (IS_ERR(medium->host_disk))
		goto put_pagemap;
	medium->bad_blocks = rxe_bad_blocks_get(dev);
	if (IS_ERR(medium->bad_blocks))
		goto put_disk;
	if (medium->bad_blocks)
		medium->changes_seen = rxe_bad_blocks_changes(medium->bad_blocks);
	medium->first_pfn = ULONG_MAX;
	medium->refusal = judge_medium(medium, dev);
	/* The list only grows, so a FLUSH can walk it beside a page fault. */
	list_add_rcu(&medium->node, media);
	return medium;

put_disk:
	rxe_host_disk_put(medium->host_disk);
put_pagemap:
	put_dev_pagemap(medium->pagemap);
	kfree(medium);
	return ERR_PTR(-ENOMEM);
}

struct rxe_medium *rxe_medium_of(struct list_head *media, struct page *page,
				 struct mm_struct *mm, unsigned long address)
{
	struct rxe_medium *medium;

	if (!is_zone_device_page(page))
		return NULL;
	medium = find_medium(media, page) ?:
		 add_medium(media, page, device_behind(page, vma_lookup(mm, address)));
	if (!IS_ERR(medium)) {
		WRITE_ONCE(medium->first_pfn, min(medium->first_pfn, page_to_pfn(page)));
		WRITE_ONCE(medium->last_pfn, max(medium->last_pfn, page_to_pfn(page)));
	}
	return medium;
}

void rxe_media_add_filesystem(struct list_head *media, struct super_block *sb)
{
	struct dax_device *dax;
	void *first;
	u64 start;
	int id;

	if (!IS_ENABLED(CONFIG_FS_DAX) || !sb->s_bdev)
		return;
	dax = fs_dax_get_by_bdev(sb->s_bdev, &start, NULL, NULL);
	if (!dax)
		return;
	id = dax_read_lock();
	if (dax_direct_access(dax, PHYS_PFN(start), 1, DAX_ACCESS, &first, NULL) > 0 &&
	    is_zone_device_page(virt_to_page(first)) && !find_medium(media, virt_to_page(first)))
		add_medium(media, virt_to_page(first), disk_to_dev(sb->s_bdev->bd_disk));
	dax_read_unlock(id);
	fs_put_dax(dax, NULL);
}

enum rxe_refusal rxe_medium_refusal(const struct rxe_medium *medium)
{
	return medium ? medium->refusal : RXE_REFUSAL_RAM;
}

enum rxe_refusal rxe_media_refusal(const struct list_head *media)
{
	struct rxe_medium *medium;

	list_for_each_entry(medium, media, node)
		if (medium->refusal)
			return medium->refusal;
	return list_empty(media) ? RXE_REFUSAL_UNKNOWN_DAX : RXE_REFUSAL_NONE;
}

/* A filesystem maps no block that is known to be bad, so there only a new one matters. */
static bool may_be_bad(const struct rxe_medium *medium)
{
	if (!medium->bad_blocks)
		return false;
	if (medium->pagemap->type == MEMORY_DEVICE_FS_DAX)
		return rxe_bad_blocks_changes(medium->bad_blocks) != medium->changes_seen;
	return !rxe_bad_blocks_are_none(medium->bad_blocks) || READ_ONCE(medium->is_bad);
}

static bool find_bad_block(struct rxe_medium *medium, bool afresh)
{
	unsigned long first = READ_ONCE(medium->first_pfn), last = READ_ONCE(medium->last_pfn);

	if (first <= last && rxe_bad_blocks_overlap(medium->bad_blocks, first, last, afresh))
		WRITE_ONCE(medium->is_bad, true);
	return READ_ONCE(medium->is_bad);
}

bool rxe_media_have_bad_blocks(const struct list_head *media)
{
	struct rxe_medium *medium;

	list_for_each_entry(medium, media, node)
		if (medium->bad_blocks && medium->pagemap->type != MEMORY_DEVICE_FS_DAX &&
		    find_bad_block(medium, true))
			return true;
	return false;
}

bool rxe_media_need_sync(const struct list_head *media)
{
	struct rxe_medium *medium;

	list_for_each_entry_lockless(medium, media, node)
		if (medium->host_disk || may_be_bad(medium))
			return true;
	return false;
}

int rxe_media_sync(const struct list_head *media)
{
	struct rxe_medium *medium;

	list_for_each_entry_lockless(medium, media, node) {
		if (medium->host_disk && rxe_host_disk_sync(medium->host_disk, medium->errors_seen))
			return -EIO;
		if (may_be_bad(medium) && find_bad_block(medium, false))
			return -EIO;
	}
	return 0;
}

void rxe_media_release(struct list_head *media)
{
	struct rxe_medium *medium, *next;

	list_for_each_entry_safe(medium, next, media, node) {
		rxe_bad_blocks_put(medium->bad_blocks);
		rxe_host_disk_put(medium->host_disk);
		put_dev_pagemap(medium->pagemap);
		kfree(medium);
	}
}
