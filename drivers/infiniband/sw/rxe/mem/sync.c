// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/pagemap.h>

#include "mem/cache.h"
#include "mem/disk.h"
#include "mem/sync.h"

/* It lives on its caller's stack. One for each file leads: it syncs for itself and for others. */
struct sync_request {
	struct address_space *mapping;
	loff_t first, last;
	struct hlist_node leading;
	struct list_head waiting;	/* a leader's: those that no sync has taken yet */
	struct list_head node;
	struct completion woken;	/* to lead, or because there is a result */
	int result;
};

static DEFINE_HASHTABLE(leaders, 6);
/* Guards the table, and each leader's waiting list. */
static DEFINE_SPINLOCK(leaders_lock);

/* False if it has to wait behind another. */
static bool try_to_lead(struct sync_request *request)
{
	struct sync_request *leader;

	guard(spinlock)(&leaders_lock);
	hash_for_each_possible(leaders, leader, leading, (unsigned long)request->mapping) {
		if (leader->mapping == request->mapping) {
			list_add_tail(&request->node, &leader->waiting);
			return false;
		}
	}
	hash_add(leaders, &request->leading, (unsigned long)request->mapping);
	return true;
}

static void pass_lead_on(struct sync_request *leader)
{
	struct sync_request *next;

	guard(spinlock)(&leaders_lock);
	hash_del(&leader->leading);
	next = list_first_entry_or_null(&leader->waiting, struct sync_request, node);
	if (!next)
		return;
	list_del(&next->node);
	list_splice(&leader->waiting, &next->waiting);
	next->result = -EINPROGRESS;
	hash_add(leaders, &next->leading, (unsigned long)next->mapping);
	complete(&next->woken);
}

/* The journal or the disk's cache has failed, and the kernel has told only this caller. */
static void record_failure(struct file *file, int err)
{
	const char *disk = rxe_disk_name_of(file);

	filemap_set_wb_err(file->f_mapping, -EIO);
	/* A lack of room is the file's own affair, and any user can bring it about. */
	if (disk && err != -ENOSPC && err != -EDQUOT && err != -ENOMEM)
		rxe_cache_record_failure(disk);
}

/* An error is reported once to each open file, so leave the application's alone. */
static int sync_range(struct file *file, loff_t first, loff_t last)
{
	struct file *own = dentry_open(&file->f_path, O_RDONLY | O_LARGEFILE, file->f_cred);
	errseq_t before = filemap_sample_wb_err(file->f_mapping);
	int err;

	if (IS_ERR(own))
		return -EIO;
	err = vfs_fsync_range(own, first, last, true);
	if (err) {
		if (!filemap_check_wb_err(file->f_mapping, before))
			record_failure(file, err);
		/* Once it has been seen, it does not count against a later registration. */
		errseq_check_and_advance(&file->f_mapping->wb_err, &before);
	}
	__fput_sync(own);
	/* A DAX file needs no barriers, since a FLUSH flushes its device itself. */
	return err || !(IS_DAX(file_inode(file)) || rxe_disk_still_flushes(file)) ? -EIO : 0;
}

int rxe_sync_file(struct file *file, loff_t first, loff_t last, struct rxe_stats __percpu *stats)
{
	struct sync_request self = { .mapping = file->f_mapping, .first = first, .last = last };
	struct sync_request *other, *next;
	LIST_HEAD(taken);
	int err;

	INIT_LIST_HEAD(&self.waiting);
	init_completion(&self.woken);
	if (!try_to_lead(&self)) {
		/* If the disk hangs, the kernel's report of the leader is enough. */
		wait_for_completion_state(&self.woken, TASK_IDLE);
		if (self.result != -EINPROGRESS)
			return self.result;
	}

	scoped_guard(spinlock, &leaders_lock)
		list_splice_init(&self.waiting, &taken);
	list_for_each_entry(other, &taken, node) {
		first = min(first, other->first);
		last = max(last, other->last);
	}
	rxe_count(stats, flush_syncs);
	err = sync_range(file, first, last);
	list_for_each_entry_safe(other, next, &taken, node) {
		other->result = err;
		complete(&other->woken);
	}
	pass_lead_on(&self);
	return err;
}
