// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>

#include "lab/mapping.h"

struct rxe_mapping {
	struct mmu_interval_notifier notifier;
	u64 start;
	void *const *pages;
	size_t count;
	spinlock_t lock;	/* guards changes of the two bitmaps */
	unsigned long *stale;
	unsigned long suspect[];
};

static bool suspect_range(struct mmu_interval_notifier *notifier,
			  const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct rxe_mapping *mapping = container_of(notifier, struct rxe_mapping, notifier);
	size_t first = (max_t(u64, range->start, mapping->start) - mapping->start) >> PAGE_SHIFT;
	size_t last = min_t(u64, (range->end - 1 - mapping->start) >> PAGE_SHIFT, mapping->count - 1);

	guard(spinlock)(&mapping->lock);
	mmu_interval_set_seq(notifier, sequence);
	bitmap_set(mapping->suspect, first, last - first + 1);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = suspect_range };

struct rxe_mapping *rxe_mapping_watch(u64 start, void *const *pages, size_t count)
{
	size_t words = BITS_TO_LONGS(count);
	struct rxe_mapping *mapping = kvzalloc(struct_size(mapping, suspect, 2 * words),
					       GFP_KERNEL_ACCOUNT);
	int err;

	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->start = start;
	mapping->pages = pages;
	mapping->count = count;
	mapping->stale = mapping->suspect + words;
	spin_lock_init(&mapping->lock);
	err = mmu_interval_notifier_insert(&mapping->notifier, current->mm, start,
					   count << PAGE_SHIFT, &notifier_ops);
	if (!err)
		return mapping;
	kvfree(mapping);
	return ERR_PTR(err);
}

void rxe_mapping_unwatch(struct rxe_mapping *mapping)
{
	mmu_interval_notifier_remove(&mapping->notifier);
	kvfree(mapping);
}

int rxe_mapping_check(const struct rxe_mapping *mapping, u64 offset, u64 length, u64 *stale)
{
	size_t first = offset >> PAGE_SHIFT, end = DIV_ROUND_UP(offset + length, PAGE_SIZE), index;

	if (find_next_bit(mapping->suspect, end, first) < end)
		return -EAGAIN;
	index = find_next_bit(mapping->stale, end, first);
	*stale = mapping->start + (index << PAGE_SHIFT);
	return index < end ? -ESTALE : 0;
}

/* If the lookup fails in a mapping that exists, nothing is proved. */
static bool is_replaced(struct rxe_mapping *mapping, size_t index)
{
	unsigned long address = mapping->start + (index << PAGE_SHIFT);
	struct mm_struct *mm = mapping->notifier.mm;
	struct page *page;
	bool replaced;

	/* A process that is ending loses all its pages, by no mistake. */
	if (!mmget_not_zero(mm))
		return false;
	mmap_read_lock(mm);
	replaced = !vma_lookup(mm, address);
	if (!replaced && rxe_get_remote_page(mm, address, FOLL_FORCE, &page) == 1) {
		replaced = page_address(page) != mapping->pages[index];
		put_page(page);
	}
	mmap_read_unlock(mm);
	mmput_async(mm);
	return replaced;
}

void rxe_mapping_look_up(struct rxe_mapping *mapping, u64 offset, u64 length)
{
	size_t index = offset >> PAGE_SHIFT, end = DIV_ROUND_UP(offset + length, PAGE_SIZE);

	for_each_set_bit_from(index, mapping->suspect, end) {
		unsigned long sequence = mmu_interval_read_begin(&mapping->notifier);
		bool replaced = is_replaced(mapping, index);

		spin_lock(&mapping->lock);
		if (!mmu_interval_read_retry(&mapping->notifier, sequence)) {
			assign_bit(index, mapping->stale, replaced);
			clear_bit(index, mapping->suspect);
		}
		spin_unlock(&mapping->lock);
		cond_resched();
	}
}
