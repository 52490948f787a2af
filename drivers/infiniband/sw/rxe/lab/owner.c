// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A region's owner reports its own stores and syncs, since the driver cannot see them. */
#include <compat/kernel.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "lab/internal.h"

static struct page *flag_page;
static unsigned long changes;
static DECLARE_WAIT_QUEUE_HEAD(changed);

void rxe_owners_notify(void)
{
	struct rxe_watch *watch;
	u32 watched = 0;

	lockdep_assert_held(&rxe_watches_lock);

	list_for_each_entry(watch, &rxe_watches, node)
		watched += watch->on;
	WRITE_ONCE(*(u32 *)page_address(flag_page), watched);
	WRITE_ONCE(changes, changes + 1);
	wake_up_all(&changed);
}

static void log_store(struct rxe_area *area, const struct rxe_owner_report *report, u64 old)
{
	struct rxe_actor owner = { .message = area->watch->log.pieces,
				   .operation = RXE_WATCHED_OWNER_STORE };
	struct rxe_piece *piece = rxe_log_add(area, &owner, report->address, sizeof(old));
	u64 now;

	if (piece) {
		/* A peer may have changed the word since it was read without the lock. */
		if (!copy_from_user_nofault(&now, u64_to_user_ptr(report->address), sizeof(now)))
			old = now;
		memcpy(piece->bytes, &old, sizeof(old));
		memcpy(piece->bytes + sizeof(old), &report->value, sizeof(old));
	}
	rxe_log_trim(&area->watch->log);
}

/* Applies the report to one watch. False if it concerns that watch and the device is dark. */
static bool tell_watch(struct rxe_watch *watch, const struct rxe_owner_report *report, u64 old)
{
	bool stores = report->what == RXE_OWNER_WILL_STORE, told = false;
	struct rxe_watch_point point = { stores ? RXE_WATCHED_OWNER_STORE :
						  RXE_WATCHED_OWNER_PERSIST };
	struct rxe_area *area;

	list_for_each_entry(area, &watch->areas, node) {
		u64 first = max(report->address, area->region.address);
		u64 end = min(report->address + report->length,
			      area->region.address + area->region.length);

		if (area->mm != current->mm || first >= end ||
		    (stores && end - first != report->length))
			continue;
		if (!told && !rxe_watch_step(watch, point, true))
			return false;
		told = true;
		if (stores) {
			log_store(area, report, old);
			break;
		}
		rxe_log_persist(area, 0, first, end - first);
	}
	return true;
}

/*
 * False if a device is dark. The caller then waits until changes differs from *@seen, and retries.
 */
static bool tell_watches(const struct rxe_owner_report *report, u64 old, unsigned long *seen)
{
	struct rxe_watch *watch;
	bool taken = true;

	guard(mutex)(&rxe_watches_lock);
	*seen = changes;
	list_for_each_entry(watch, &rxe_watches, node) {
		spin_lock_bh(&watch->lock);
		taken = taken && (!watch->on || tell_watch(watch, report, old));
		spin_unlock_bh(&watch->lock);
	}
	return taken;
}

/* Anyone may report: that concerns only the regions of the process that does. */
ssize_t rxe_owner_report(struct file *file, const char __user *from, size_t size, loff_t *position)
{
	struct rxe_owner_report report;
	unsigned long seen;
	bool stores;
	u64 old = 0;

	if (size != sizeof(report))
		return -EINVAL;
	if (copy_from_user(&report, from, size))
		return -EFAULT;
	stores = report.what == RXE_OWNER_WILL_STORE;
	if (stores ? report.length != sizeof(old) || !IS_ALIGNED(report.address, sizeof(old)) :
		     report.what != RXE_OWNER_PERSISTED)
		return -EINVAL;
	if (report.address + report.length < report.address)
		return -EINVAL;

	/* Block the owner while its device is dark, as if its machine had lost power. */
	for (;;) {
		if (stores && copy_from_user(&old, u64_to_user_ptr(report.address), sizeof(old)))
			return -EFAULT;
		if (tell_watches(&report, old, &seen))
			return size;
		if (wait_event_interruptible(changed, READ_ONCE(changes) != seen))
			return -ERESTARTSYS;
	}
}

int rxe_owner_map_flag(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_WRITE || vma->vm_pgoff || vma_pages(vma) != 1)
		return -EINVAL;
	rxe_vm_flags_clear(vma, VM_MAYWRITE);
	return vm_insert_page(vma, vma->vm_start, flag_page);
}

int rxe_owners_init(void)
{
	flag_page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return flag_page ? 0 : -ENOMEM;
}

/* Each user mapping holds its own reference to the flag page. */
void rxe_owners_exit(void)
{
	put_page(flag_page);
}
