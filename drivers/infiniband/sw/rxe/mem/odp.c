// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/backing-dev.h>
#include <linux/file.h>
#include <linux/hmm.h>
#include <linux/mmu_notifier.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <rdma/rdma_flush.h>

#include "mem/disk.h"
#include "mem/file.h"
#include "mem/gate.h"
#include "mem/lines.h"
#include "mem/medium.h"
#include "mem/odp.h"
#include "mem/use.h"
#include "mem/user.h"
#include "params.h"

/* An entry is a page's kernel address, or 0, plus these. */
enum {
	WRITABLE = BIT(0),	/* it was faulted for writing, which dirties a file */
	DURABLE = BIT(1),
	HOLE = BIT(2),		/* a hole in a durable file: the zero page */
	LOST = BIT(3),		/* a write here went to volatile memory; this stays */
};

#define LEAF_ENTRIES	(PAGE_SIZE / sizeof(unsigned long))
#define SLICE_PAGES	(RXE_SLICE / PAGE_SIZE)
#define FAULT_PAGES	(SLICE_PAGES + 1)

struct rxe_odp {
	struct mmu_interval_notifier notifier;
	struct rxe_region *region;
	const struct cred *cred;	/* of the process, when it registered the region */
	unsigned long start;
	struct rxe_file file;

	struct mutex faulting;	/* taken outside the mmap lock; guards the media */
	struct rxe_gate gate;	/* guards the leaves, and so the pages that they name */
	struct xarray leaves;
};

static unsigned long *entry_at(struct rxe_odp *odp, unsigned long index)
{
	unsigned long *leaf = xa_load(&odp->leaves, index / LEAF_ENTRIES);

	return leaf ? leaf + index % LEAF_ENTRIES : NULL;
}

static unsigned long lock_entry(struct rxe_odp *odp, u64 offset, u32 *size)
{
	unsigned long *entry;

	*size = min_t(u32, *size, PAGE_SIZE - offset_in_page(offset));
	rxe_gate_read_lock(&odp->gate);
	entry = entry_at(odp, offset >> PAGE_SHIFT);
	return entry ? *entry : 0;
}

static void *address_in(unsigned long entry, u64 offset)
{
	return (void *)(entry & PAGE_MASK) + offset_in_page(offset);
}

void *rxe_odp_lock_page(struct rxe_odp *odp, u64 offset, u32 *size, bool write)
{
	unsigned long entry = lock_entry(odp, offset, size);

	if (entry & (write ? WRITABLE : PAGE_MASK))
		return address_in(entry, offset);
	rxe_odp_unlock_page(odp);
	return NULL;
}

void rxe_odp_unlock_page(struct rxe_odp *odp)
{
	rxe_gate_read_unlock(&odp->gate);
}

int rxe_odp_write_back(struct rxe_odp *odp, u64 offset, u32 *size)
{
	unsigned long entry = lock_entry(odp, offset, size);
	int err = 0;

	if (!entry)
		err = -EAGAIN;
	else if (entry & LOST || !(entry & (DURABLE | HOLE)))
		err = -EIO;
	else if (entry & DURABLE)
		err = rxe_lines_write_back(address_in(entry, offset), *size);
	rxe_odp_unlock_page(odp);
	return err;
}

/*
 * The process's page table has not seen our writes, and reclaim would discard a
 * page that looks clean. A page that its filesystem writes back is different: the
 * write fault dirtied it, and it stays dirty until it has left our table.
 */
static void keep_contents(struct folio *folio)
{
	if (folio_is_zone_device(folio))
		return;
	if (folio_test_anon(folio) || (folio->mapping && !mapping_can_writeback(folio->mapping)))
		folio_set_dirty(folio);
}

/* A later FLUSH cannot find a page that has left, so it is written back now. */
static void drop_entry(unsigned long *entry)
{
	unsigned long lost = *entry & LOST;

	if (*entry & WRITABLE) {
		if (*entry & DURABLE && rxe_lines_write_back(address_in(*entry, 0), PAGE_SIZE))
			lost = LOST;
		keep_contents(virt_to_folio(address_in(*entry, 0)));
	}
	*entry = lost;
}

/* The entries from @first to @last are in one leaf, which is freed if that empties it. */
static void drop_slice(struct rxe_odp *odp, unsigned long first, unsigned long last)
{
	unsigned long *leaf;

	rxe_gate_write_lock(&odp->gate);
	leaf = xa_load(&odp->leaves, first / LEAF_ENTRIES);
	if (leaf) {
		for (unsigned long index = first; index <= last; index++)
			drop_entry(&leaf[index % LEAF_ENTRIES]);
		rxe_lines_fence();
		if (!memchr_inv(leaf, 0, PAGE_SIZE))
			kfree(xa_erase_bh(&odp->leaves, first / LEAF_ENTRIES));
	}
	rxe_gate_write_unlock(&odp->gate);
}

static void drop_entries(struct rxe_odp *odp, unsigned long first, unsigned long last, bool yield)
{
	unsigned long index;
	void *leaf;

	xa_for_each_range(&odp->leaves, index, leaf, first / LEAF_ENTRIES, last / LEAF_ENTRIES) {
		unsigned long end = min(last, (index + 1) * LEAF_ENTRIES - 1);

		for (unsigned long at = max(first, index * LEAF_ENTRIES); at <= end;
		     at += SLICE_PAGES)
			drop_slice(odp, at, min(at + SLICE_PAGES - 1, end));
		if (yield)
			cond_resched();
	}
}

static bool invalidate_range(struct mmu_interval_notifier *notifier,
			     const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct rxe_odp *odp = container_of(notifier, struct rxe_odp, notifier);

	if (range->event == MMU_NOTIFY_UNMAP)
		WRITE_ONCE(odp->file.was_unmapped, true);
	rxe_gate_write_lock(&odp->gate);
	mmu_interval_set_seq(notifier, sequence);
	rxe_gate_write_unlock(&odp->gate);
	drop_entries(odp, (max(range->start, odp->start) - odp->start) >> PAGE_SHIFT,
		     (range->end - 1 - odp->start) >> PAGE_SHIFT,
		     mmu_notifier_range_blockable(range));
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = invalidate_range };

/* Turns what hmm_range_fault() found at @address into an entry. */
static int make_entry(struct rxe_odp *odp, unsigned long *found, unsigned long address, bool write)
{
	struct mm_struct *mm = odp->notifier.mm;
	struct page *page = hmm_pfn_to_page(*found);
	struct rxe_medium *medium = rxe_medium_of(&odp->region->media, page, mm, address);
	unsigned long entry = (unsigned long)page_address(page) | (write ? WRITABLE : 0);
	struct vm_area_struct *vma;

	if (IS_ERR(medium))
		return PTR_ERR(medium);
	*found = entry;
	/* The page cache keeps track of what a sync has to write. */
	if (rxe_file_is_cached(&odp->file))
		return 0;
	vma = vma_lookup(mm, address);
	if (!odp->file.needs_sync)
		rxe_file_note_page(&odp->file, vma);
	if (rxe_file_can_persist(&odp->file, vma)) {
		/* The only RAM in a shared DAX mapping is the zero page. */
		if (!medium && !write)
			entry |= HOLE;
		else if (!rxe_medium_refusal(medium))
			entry |= DURABLE;
	}
	/* A region that cannot take a persistent FLUSH has nothing to remember. */
	if (write && !(entry & DURABLE) && !odp->region->refusal)
		entry |= LOST;
	*found = entry;
	return 0;
}

/*
 * hmm_range_fault() serves devices, and also yields pages that the kernel cannot or
 * may not touch, such as secret memory. So ask for one page of each mapping as well.
 */
static int check_mappings(struct mm_struct *mm, unsigned long start, unsigned long end, bool write)
{
	for (unsigned long address = start; address < end;
	     address = vma_lookup(mm, address)->vm_end) {
		struct page *page;

		if (rxe_get_remote_page(mm, address, write ? FOLL_WRITE : 0, &page) != 1)
			return -EFAULT;
		put_page(page);
	}
	return 0;
}

static int add_leaf(struct rxe_odp *odp, unsigned long index)
{
	unsigned long *leaf;
	int err;

	if (xa_load(&odp->leaves, index / LEAF_ENTRIES))
		return 0;
	leaf = kzalloc(PAGE_SIZE, GFP_KERNEL_ACCOUNT);
	err = leaf ? xa_insert_bh(&odp->leaves, index / LEAF_ENTRIES, leaf, GFP_KERNEL) : -ENOMEM;
	if (err)
		kfree(leaf);
	return err;
}

/* -EBUSY if the mapping changed meanwhile. */
static int try_fault(struct rxe_odp *odp, unsigned long first, unsigned long count, bool write)
{
	unsigned long found[FAULT_PAGES];
	struct hmm_range range = {
		.notifier = &odp->notifier,
		.notifier_seq = mmu_interval_read_begin(&odp->notifier),
		.start = odp->start + first * PAGE_SIZE,
		.end = odp->start + (first + count) * PAGE_SIZE,
		.hmm_pfns = found,
		.default_flags = HMM_PFN_REQ_FAULT | (write ? HMM_PFN_REQ_WRITE : 0),
	};
	int err;

	lockdep_assert_held(&odp->faulting);

	mmap_read_lock(odp->notifier.mm);
	err = hmm_range_fault(&range) ?:
	      check_mappings(odp->notifier.mm, range.start, range.end, write);
	for (unsigned long i = 0; i < count && !err; i++)
		err = make_entry(odp, &found[i], range.start + i * PAGE_SIZE, write);
	mmap_read_unlock(odp->notifier.mm);
	/* Only for pages that exist, so the table is no larger than the process's own. */
	err = err ?: add_leaf(odp, first) ?: add_leaf(odp, first + count - 1);
	if (err)
		return err;

	rxe_gate_write_lock(&odp->gate);
	if (mmu_interval_read_retry(&odp->notifier, range.notifier_seq) || !entry_at(odp, first) ||
	    !entry_at(odp, first + count - 1))
		err = -EBUSY;
	for (unsigned long i = 0; i < count && !err; i++) {
		unsigned long *entry = entry_at(odp, first + i);

		if (!(*entry & WRITABLE))
			*entry = found[i] | (*entry & LOST);
	}
	rxe_gate_write_unlock(&odp->gate);
	return err;
}

int rxe_odp_fault_all(struct rxe_odp *odp, u64 offset, u32 length, bool write)
{
	unsigned long first = offset >> PAGE_SHIFT, last = (offset + length - 1) >> PAGE_SHIFT;
	struct rxe_acting acting;
	int err = -EBUSY;

	if (!mmget_not_zero(odp->notifier.mm))
		return -EACCES;
	acting = rxe_act_as(odp->cred, odp->notifier.mm);
	if (rxe_file_is_cached(&odp->file))
		rxe_file_read_in(&odp->file, odp->notifier.mm, first, last, write);
	mutex_lock(&odp->faulting);
	/* Write-back can protect the pages again and again, for as long as somebody syncs. */
	while (err == -EBUSY && !READ_ONCE(odp->region->closing) &&
	       !fatal_signal_pending(current)) {
		err = try_fault(odp, first, last - first + 1, write);
		cond_resched();
	}
	mutex_unlock(&odp->faulting);
	rxe_stop_acting(acting);
	mmput_async(odp->notifier.mm);
	/* If we outlived the process, its pages are about to go, and must take no more writes. */
	return err || !atomic_read(&odp->notifier.mm->mm_users) ? -EACCES : 0;
}

int rxe_odp_fault(struct rxe_odp *odp, u64 offset, u64 length, bool write)
{
	if (!rxe_odp_fault_all(odp, offset, min_t(u64, length, RXE_SLICE), write))
		return 0;
	return rxe_odp_fault_all(odp, offset, 1, write);
}

bool rxe_odp_needs_sync(struct rxe_odp *odp, u64 offset, u64 length)
{
	u32 size = 1;
	bool settled;

	if (!rxe_file_may_need_settling(&odp->file))
		return odp->file.needs_sync;
	settled = lock_entry(odp, offset, &size) & PAGE_MASK &&
		  rxe_file_is_settled(&odp->file, offset, length);
	rxe_odp_unlock_page(odp);
	return !settled;
}

bool rxe_odp_is_cached(const struct rxe_odp *odp)
{
	return rxe_file_is_cached(&odp->file);
}

int rxe_odp_sync(struct rxe_odp *odp, u64 offset, u64 length, struct rxe_stats __percpu *stats)
{
	struct mm_struct *mm = odp->notifier.mm;
	struct rxe_acting acting = rxe_act_as(odp->cred, mm);
	int err = odp->file.needs_sync ? rxe_file_sync(&odp->file, mm, offset, length, stats) :
					 rxe_file_settle(&odp->file, mm, offset, length, stats);

	rxe_stop_acting(acting);
	return err;
}

static enum rxe_refusal judge_mapping(struct rxe_odp *odp, struct vm_area_struct *vma)
{
	if (!vma)
		return RXE_REFUSAL_NOT_MAPPED;
	if (!vma_is_dax(vma) && !rxe_vma_is_cached(vma))
		return rxe_medium_refusal(NULL);
	if (!(vma->vm_flags & VM_MAYSHARE))
		return RXE_REFUSAL_PRIVATE_MAPPING;
	if (vma->vm_start <= odp->start)
		rxe_file_adopt(&odp->file, vma);
	if (!rxe_file_can_persist(&odp->file, vma))
		return RXE_REFUSAL_SECOND_MAPPING;
	/* A hole has no page to judge, so ask the filesystem's device. */
	if (vma_is_fsdax(vma))
		rxe_media_add_filesystem(&odp->region->media, file_inode(vma->vm_file)->i_sb);
	return RXE_REFUSAL_NONE;
}

static enum rxe_refusal judge_cached_file(struct rxe_odp *odp, struct file *file, int access)
{
	enum rxe_refusal refusal;

	/* Examining the disks can take long, and nobody would learn the result. */
	if (!(access & RDMA_ACCESS_FLUSH_PERSISTENT) && !READ_ONCE(rxe_disk_flush))
		return RXE_REFUSAL_NEEDS_DISK_FLUSH;
	refusal = rxe_disk_refusal(file, &odp->file.caches);
	if (refusal || !rxe_file_has_had_error(file))
		return refusal;
	/* Emptying the cache costs all users of the file, so it takes a request for persistence. */
	if (access & RDMA_ACCESS_FLUSH_PERSISTENT && rxe_file_drop_failed_pages(file))
		return RXE_REFUSAL_NONE;
	return RXE_REFUSAL_FILE_BUSY;
}

static int use_cached_file(struct rxe_region *region, struct file *file, int access)
{
	/* A window may have the persistent right where its region's key has not. */
	if (!region->refusal && access & (RDMA_ACCESS_FLUSH_PERSISTENT | IB_ACCESS_MW_BIND)) {
		int err = rxe_use_add(&region->uses, file, RXE_USE_PERSISTENT);

		if (err != -EBUSY)
			return err;
		region->refusal = RXE_REFUSAL_FILE_PINNED;
	}
	return rxe_use_add(&region->uses, file, RXE_USE_ON_DEMAND);
}

/* For a region whose FLUSH would sync a file. */
static int examine_file(struct rxe_odp *odp, int access)
{
	struct file *file = rxe_file_get(&odp->file, current->mm, 0);
	struct rxe_region *region = odp->region;
	int err = 0;

	if (!region->refusal)
		region->refused_at = odp->start;
	if (!file) {
		region->refusal = region->refusal ?: RXE_REFUSAL_NOT_MAPPED;
		return 0;
	}
	if (rxe_file_is_cached(&odp->file)) {
		region->refusal = region->refusal ?: judge_cached_file(odp, file, access);
		err = use_cached_file(region, file, access);
	}
	fput(file);
	return err;
}

/* Judges the mappings as they are now. A FLUSH judges each page again. */
static void judge_region(struct rxe_odp *odp, unsigned long end)
{
	struct rxe_region *region = odp->region;
	unsigned long address = odp->start;

	while (address < end && !region->refusal) {
		struct file *dax_file = NULL;
		struct vm_area_struct *vma;

		region->refused_at = address;
		mmap_read_lock(current->mm);
		vma = vma_lookup(current->mm, address);
		region->refusal = judge_mapping(odp, vma);
		if (!region->refusal && vma_is_fsdax(vma))
			dax_file = get_file(vma->vm_file);
		address = vma ? vma->vm_end : end;
		mmap_read_unlock(current->mm);
		if (!region->refusal && !rxe_file_is_cached(&odp->file)) {
			rxe_odp_fault_all(odp, region->refused_at - odp->start, 1, false);
			region->refusal = rxe_media_refusal(&region->media);
		}
		if (dax_file) {
			rxe_file_excuse_old_errors(&odp->file, dax_file);
			region->refusal = region->refusal ?:
					  rxe_disk_refusal(dax_file, &odp->file.caches);
			fput(dax_file);
		}
	}
}

int rxe_odp_create(struct rxe_region *region, u64 start, u64 length, int access)
{
	struct rxe_odp *odp;
	unsigned long end;
	int err;

	/* Implicit regions, which cover a whole address space, are not offered. */
	if (length == U64_MAX)
		return -EOPNOTSUPP;
	if (!length || length > TASK_SIZE || start > TASK_SIZE - length)
		return -EINVAL;
	odp = kzalloc(sizeof(*odp), GFP_KERNEL_ACCOUNT);
	if (!odp)
		return -ENOMEM;
	odp->region = region;
	odp->start = start & PAGE_MASK;
	rxe_file_init(&odp->file, odp->start);
	end = PAGE_ALIGN(start + length);
	mutex_init(&odp->faulting);
	rxe_gate_init(&odp->gate);
	xa_init_flags(&odp->leaves, XA_FLAGS_LOCK_BH | XA_FLAGS_ACCOUNT);

	err = mmu_interval_notifier_insert(&odp->notifier, current->mm, odp->start,
					   end - odp->start, &notifier_ops);
	if (err) {
		kfree(odp);
		return err;
	}
	odp->cred = get_current_cred();
	region->odp = odp;
	judge_region(odp, end);
	return odp->file.needs_sync ? examine_file(odp, access) : 0;
}

void rxe_odp_destroy(struct rxe_odp *odp)
{
	unsigned long index, *leaf;

	if (!odp)
		return;
	/* Pages are safe to touch only while the notifier still holds them back. */
	drop_entries(odp, 0, ULONG_MAX, true);
	mmu_interval_notifier_remove(&odp->notifier);
	xa_for_each(&odp->leaves, index, leaf)
		kfree(leaf);
	xa_destroy(&odp->leaves);
	rxe_file_release(&odp->file);
	put_cred(odp->cred);
	kfree(odp);
}
