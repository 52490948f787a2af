// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Persistent regions: the process that owns each, and the file ranges that it maps. */
#include <linux/bsearch.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "lab/internal.h"

/* The extent that starts at @address. For memory without a file, the area serves as the object. */
static struct rxe_extent extent_at(const struct rxe_area *area, u64 address, u64 end)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);

	if (!vma || !vma->vm_file)
		return (struct rxe_extent){ address, vma ? vma->vm_end : end, (uintptr_t)area,
					    address };
	return (struct rxe_extent){ address, vma->vm_end, (uintptr_t)vma->vm_file->f_mapping,
				    ((u64)vma->vm_pgoff << PAGE_SHIFT) + (address - vma->vm_start) };
}

/* Returns the number of extents, and fills in area->extents if that has been allocated. */
static unsigned int list_extents(struct rxe_area *area, u64 address, u64 end)
{
	struct rxe_extent run = {};
	unsigned int count = 0;

	for (; address < end; address = run.end) {
		struct rxe_extent next = extent_at(area, address, end);

		if (next.object == run.object &&
		    next.position - run.position == address - run.address) {
			run.end = next.end;
		} else {
			run = next;
			count++;
		}
		if (area->extents)
			area->extents[count - 1] = run;
	}
	return count;
}

static void describe_mappings(struct rxe_area *area, u64 address, u64 end)
{
	struct vm_area_struct *first = vma_lookup(current->mm, address);

	area->extents = kvcalloc(list_extents(area, address, end), sizeof(*area->extents),
				 GFP_KERNEL_ACCOUNT);
	area->extent_count = list_extents(area, address, end);
	if (first && first->vm_file)
		snprintf(area->region.file, sizeof(area->region.file), "%pD", first->vm_file);
}

struct rxe_area *rxe_area_open(struct rxe_watch *watch, u64 address, u64 length)
{
	struct rxe_area *area = kzalloc(sizeof(*area), GFP_KERNEL_ACCOUNT);

	if (!area)
		return NULL;
	mmap_read_lock(current->mm);
	describe_mappings(area, address & PAGE_MASK, address + length);
	mmap_read_unlock(current->mm);
	if (!area->extents) {
		kfree(area);
		return NULL;
	}
	mmgrab(current->mm);
	area->mm = current->mm;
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
	kfree(area);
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
	spin_unlock_bh(&watch->lock);

	mmdrop(area->mm);
	kvfree(area->extents);
	spin_lock_bh(&watch->lock);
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
