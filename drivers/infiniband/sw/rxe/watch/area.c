// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Persistent regions: whose they are, and which bytes of which files they show. */
#include <linux/bsearch.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "watch/internal.h"

/* With @extents NULL, only counts them. What is no file's stands for itself. */
static unsigned int list_extents(u64 address, u64 end, struct rxe_extent *extents)
{
	unsigned int count = 0;

	for (u64 next; address < end; address = next, count++) {
		struct vm_area_struct *vma = vma_lookup(current->mm, address);

		next = vma ? vma->vm_end : end;
		if (!extents)
			continue;
		extents[count] = (struct rxe_extent){ address, next, (uintptr_t)extents, address };
		if (vma && vma->vm_file) {
			extents[count].object = (uintptr_t)vma->vm_file->f_mapping;
			extents[count].position = ((u64)vma->vm_pgoff << PAGE_SHIFT) +
						  (address - vma->vm_start);
		}
	}
	return count;
}

static struct rxe_area *describe_mappings(u64 address, u64 end)
{
	unsigned int count = list_extents(address, end, NULL);
	struct vm_area_struct *first = vma_lookup(current->mm, address);
	struct rxe_area *area = kvzalloc(struct_size(area, extents, count), GFP_KERNEL_ACCOUNT);

	if (!area)
		return NULL;
	area->extent_count = list_extents(address, end, area->extents);
	if (first && first->vm_file)
		snprintf(area->region.file, sizeof(area->region.file), "%pD", first->vm_file);
	return area;
}

struct rxe_area *rxe_area_open(struct rxe_watch *watch, u64 address, u64 length)
{
	struct rxe_area *area;

	mmap_read_lock(current->mm);
	area = describe_mappings(address & PAGE_MASK, address + length);
	mmap_read_unlock(current->mm);
	if (!area)
		return NULL;
	area->watch = watch;
	area->owner = get_pid(task_tgid(current));
	area->users = 1;
	area->region.address = address;
	area->region.length = length;

	spin_lock_bh(&watch->lock);
	area->region.serial = ++watch->areas_made;
	list_add_tail(&area->node, &watch->areas);
	spin_unlock_bh(&watch->lock);
	return area;
}

void rxe_area_set_key(struct rxe_area *area, u32 key)
{
	WRITE_ONCE(area->region.key, key);
}

void rxe_area_put(struct rxe_area *area)
{
	if (--area->users)
		return;
	put_pid(area->owner);
	kvfree_rcu(area, rcu);
}

void rxe_area_close(struct rxe_area *area)
{
	struct rxe_watch *watch;

	if (!area)
		return;
	watch = area->watch;
	spin_lock_bh(&watch->lock);
	list_del(&area->node);
	area->region.gone = true;
	if (area->users > 1)
		rxe_log_abandon(area);
	rxe_area_put(area);
	spin_unlock_bh(&watch->lock);
}

static int compare_with_extent(const void *key, const void *element)
{
	const struct rxe_extent *extent = element;
	u64 address = *(const u64 *)key;

	return address < extent->address ? -1 : address >= extent->end;
}

const struct rxe_extent *rxe_area_extent(const struct rxe_area *area, u64 address)
{
	return bsearch(&address, area->extents, area->extent_count, sizeof(area->extents[0]),
		       compare_with_extent);
}
