// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "lab/mapping.h"
#include "lab/watch.h"
#include "mem/file.h"
#include "mem/medium.h"
#include "mem/odp.h"
#include "mem/region.h"
#include "mem/use.h"

int rxe_regions_init(void)
{
	int err;

	if (!IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		return 0;
	err = rxe_caches_init();
	if (err)
		return err;
	err = rxe_uses_init();
	if (err)
		rxe_caches_exit();
	return err;
}

void rxe_regions_exit(void)
{
	if (!IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		return;
	rxe_uses_exit();
	rxe_caches_exit();
}

static struct rxe_region *create_region(enum rxe_region_kind kind)
{
	struct rxe_region *region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);

	if (!region)
		return ERR_PTR(-ENOMEM);
	region->kind = kind;
	region->page_shift = PAGE_SHIFT;
	INIT_LIST_HEAD(&region->uses);
	INIT_LIST_HEAD(&region->media);
	INIT_LIST_HEAD(&region->waiting_jobs);
	refcount_set(&region->users, 1);
	init_completion(&region->unused);
	return region;
}

static struct rxe_region *create_user_region(enum rxe_region_kind kind, u64 start)
{
	struct rxe_region *region = create_region(kind);

	if (!IS_ERR(region)) {
		region->mm = current->mm;
		region->start = start & PAGE_MASK;
	}
	return region;
}

static struct rxe_region *unless_failed(struct rxe_region *region, int err)
{
	if (!err)
		return region;
	rxe_region_destroy(region);
	return ERR_PTR(err);
}

static int alloc_pages_list(struct rxe_region *region, size_t count)
{
	if (count > INT_MAX / sizeof(void *))
		return -EINVAL;
	region->pages = kvcalloc(count, sizeof(void *), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return region->pages ? 0 : -ENOMEM;
}

/* Every page is judged: one range can mix persistent memory and RAM. */
static int list_pages(struct rxe_region *region, unsigned long address)
{
	struct sg_page_iter iter;
	size_t count = 0;

	for_each_sgtable_page(&region->umem->sgt_append.sgt, &iter, 0) {
		struct page *page = sg_page_iter_page(&iter);
		struct rxe_medium *medium = rxe_medium_of(&region->media, page, current->mm,
							  address);

		if (IS_ERR(medium))
			return PTR_ERR(medium);
		if (!region->refusal) {
			region->refusal = rxe_medium_refusal(medium);
			region->refused_at = address;
		}
		region->pages[count++] = page_address(page);
		address += PAGE_SIZE;
		cond_resched();
	}
	return 0;
}

/* The first mapping from @start to @end through which writes go to a file's page cache. */
static struct vm_area_struct *find_writable_cache(unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma;

	while (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING) && start < end &&
	       (vma = vma_lookup(current->mm, start))) {
		if (vma->vm_flags & VM_SHARED && vma->vm_flags & VM_WRITE && rxe_vma_is_cached(vma))
			return vma;
		start = vma->vm_end;
	}
	return NULL;
}

/* Linux refuses such a pin with EFAULT. Programs take EOPNOTSUPP as their cue to go on demand. */
static int explain_failed_pin(int err, u64 start, u64 length)
{
	mmap_read_lock(current->mm);
	if (err == -EFAULT && find_writable_cache(start, start + length))
		err = -EOPNOTSUPP;
	mmap_read_unlock(current->mm);
	return err;
}

static int note_pinned_files(struct rxe_region *region, unsigned long start, unsigned long end)
{
	struct vm_area_struct *vma;
	int err = 0;

	for (; !err && (vma = find_writable_cache(start, end)); start = vma->vm_end)
		err = rxe_use_add(&region->uses, vma->vm_file, RXE_USE_PINNED);
	return err == -EBUSY ? -EOPNOTSUPP : err;
}

struct rxe_region *rxe_region_pin(struct ib_device *dev, u64 start, u64 length, int access)
{
	struct rxe_region *region = create_user_region(RXE_REGION_PINNED, start);
	struct ib_umem *umem;
	int err;

	if (IS_ERR(region))
		return region;
	umem = rxe_umem_get(dev, start, length, access);
	if (IS_ERR(umem))
		return unless_failed(region, explain_failed_pin(PTR_ERR(umem), start, length));
	region->umem = umem;
	err = alloc_pages_list(region, ib_umem_num_pages(umem));
	mmap_read_lock(current->mm);
	err = err ?: list_pages(region, start & PAGE_MASK);
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING) && !err && umem->writable)
		err = note_pinned_files(region, start, start + length);
	mmap_read_unlock(current->mm);
	return unless_failed(region, err);
}

/* An on-demand region follows the process's pages by itself. */
int rxe_region_watch_mapping(struct rxe_region *region)
{
	struct rxe_mapping *mapping;

	if (!RXE_WATCHES_MAPPINGS || region->kind != RXE_REGION_PINNED ||
	    !ib_umem_num_pages(region->umem))
		return 0;
	mapping = rxe_mapping_watch(region->start, region->pages, ib_umem_num_pages(region->umem));
	region->mapping = IS_ERR(mapping) ? NULL : mapping;
	return PTR_ERR_OR_ZERO(mapping);
}

bool rxe_address_is_cached(u64 address)
{
	bool cached;

	if (!IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		return false;
	mmap_read_lock(current->mm);
	cached = rxe_vma_is_cached(vma_lookup(current->mm, address));
	mmap_read_unlock(current->mm);
	return cached;
}

struct rxe_region *rxe_region_on_demand(u64 start, u64 length, int access)
{
	struct rxe_region *region;

	if (!IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		return ERR_PTR(-EOPNOTSUPP);
	region = create_user_region(RXE_REGION_ON_DEMAND, start);
	if (IS_ERR(region))
		return region;
	return unless_failed(region, rxe_odp_create(region, start, length, access));
}

struct rxe_region *rxe_region_fast(u32 max_pages)
{
	struct rxe_region *region = create_region(RXE_REGION_FAST);

	if (IS_ERR(region))
		return region;
	region->refusal = RXE_REFUSAL_FAST_REGISTRATION;
	region->max_pages = max_pages;
	return unless_failed(region, alloc_pages_list(region, max_pages));
}

struct rxe_region *rxe_region_dma(void)
{
	struct rxe_region *region = create_region(RXE_REGION_DMA);

	if (!IS_ERR(region))
		region->refusal = RXE_REFUSAL_KERNEL_MEMORY;
	return region;
}

void rxe_region_destroy(struct rxe_region *region)
{
	WRITE_ONCE(region->closing, true);
	rxe_region_put(region);
	wait_for_completion(&region->unused);

	if (RXE_LAB)
		rxe_area_close(region->area);
	if (RXE_WATCHES_MAPPINGS && region->mapping)
		rxe_mapping_unwatch(region->mapping);
	if (rxe_region_is_on_demand(region))
		rxe_odp_destroy(region->odp);
	ib_umem_release(region->umem);
	/* Only now: releasing the pins dirties the pages. */
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		rxe_uses_release(&region->uses);
	rxe_media_release(&region->media);
	kvfree(region->pages);
	kfree(region);
}
