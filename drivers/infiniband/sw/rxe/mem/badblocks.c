// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Reading the list takes the device lock of its region. Whoever unbinds the region holds that lock
 * until our memory regions are gone, so only a worker reads the list, and nobody waits long for it.
 */
#include <linux/blk_types.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "mem/badblocks.h"
#include "mem/nvdimm.h"

#define READ_INTERVAL	(HZ / 5)
#define READ_TIMEOUT	(10 * HZ)
/* The longest line of a list. A page with less room left may have been cut short. */
#define LINE_SIZE	32

struct rxe_bad_blocks {
	struct list_head node;
	unsigned int users;
	struct device *region;
	struct delayed_work reader;
	wait_queue_head_t readers_end;
	unsigned long reads_begun, reads_ended;
	char *page;		/* the reader's own */

	bool is_known, is_empty;
	unsigned int changes;
	u64 region_start;
	char *text;		/* lines of a first sector and a count, in ascending order */
};

static LIST_HEAD(lists);
/* Guards that, and the members of each list. */
static DEFINE_MUTEX(lists_lock);
static struct workqueue_struct *readers;

static void free_list(struct rxe_bad_blocks *bad)
{
	put_device(bad->region);
	free_page((unsigned long)bad->page);
	free_page((unsigned long)bad->text);
	kfree(bad);
}

/* False if the list has no user left, and has been freed. */
static bool begin_read(struct rxe_bad_blocks *bad)
{
	guard(mutex)(&lists_lock);
	if (bad->users) {
		bad->reads_begun++;
		return true;
	}
	cancel_delayed_work(&bad->reader);
	free_list(bad);
	return false;
}

static void read_list(struct work_struct *work)
{
	struct rxe_bad_blocks *bad = container_of(work, struct rxe_bad_blocks, reader.work);
	u64 start = 0;
	bool known;

	if (!begin_read(bad))
		return;
	known = rxe_nvdimm_read(bad->region, "resource", bad->page) &&
		!kstrtou64(bad->page, 0, &start) &&
		rxe_nvdimm_read(bad->region, "badblocks", bad->page);

	guard(mutex)(&lists_lock);
	if (bad->reads_ended && (known != bad->is_known || strcmp(bad->page, bad->text)))
		WRITE_ONCE(bad->changes, bad->changes + 1);
	swap(bad->page, bad->text);
	bad->region_start = start;
	bad->is_known = known;
	WRITE_ONCE(bad->is_empty, known && !bad->text[0]);
	WRITE_ONCE(bad->reads_ended, bad->reads_begun);
	wake_up_all(&bad->readers_end);
	/* The last user has queued the work once more, to free the list. */
	if (bad->users)
		queue_delayed_work(readers, &bad->reader, READ_INTERVAL);
}

struct rxe_bad_blocks *rxe_bad_blocks_get(struct device *dev)
{
	struct device *region = rxe_nvdimm_region(dev);
	struct rxe_bad_blocks *bad;

	if (!region)
		return NULL;
	guard(mutex)(&lists_lock);
	list_for_each_entry(bad, &lists, node)
		if (bad->region == region)
			goto found;
	bad = kzalloc(sizeof(*bad), GFP_KERNEL);
	if (!bad)
		return ERR_PTR(-ENOMEM);
	bad->page = (char *)get_zeroed_page(GFP_KERNEL);
	bad->text = (char *)get_zeroed_page(GFP_KERNEL);
	if (!bad->page || !bad->text) {
		free_list(bad);
		return ERR_PTR(-ENOMEM);
	}
	bad->region = get_device(region);
	init_waitqueue_head(&bad->readers_end);
	INIT_DELAYED_WORK(&bad->reader, read_list);
	list_add(&bad->node, &lists);
	queue_delayed_work(readers, &bad->reader, 0);
found:
	bad->users++;
	return bad;
}

void rxe_bad_blocks_put(struct rxe_bad_blocks *bad)
{
	guard(mutex)(&lists_lock);
	if (bad && !--bad->users) {
		list_del(&bad->node);
		mod_delayed_work(readers, &bad->reader, 0);
	}
}

bool rxe_bad_blocks_are_none(const struct rxe_bad_blocks *bad)
{
	return READ_ONCE(bad->is_empty);
}

unsigned int rxe_bad_blocks_changes(const struct rxe_bad_blocks *bad)
{
	return READ_ONCE(bad->changes);
}

static bool overlaps(const struct rxe_bad_blocks *bad, u64 first, u64 last)
{
	u64 sector, count, start = 0;

	for (const char *line = bad->text, *end; (end = strchr(line, '\n')); line = end + 1) {
		if (sscanf(line, "%llu %llu", &sector, &count) != 2)
			return true;
		start = bad->region_start + sector * SECTOR_SIZE;
		if (start <= last && start + count * SECTOR_SIZE > first)
			return true;
	}
	return strlen(bad->text) > PAGE_SIZE - LINE_SIZE && start <= last;
}

bool rxe_bad_blocks_overlap(struct rxe_bad_blocks *bad, unsigned long first_pfn,
			    unsigned long last_pfn, bool afresh)
{
	unsigned long wanted = 1;

	if (afresh) {
		guard(mutex)(&lists_lock);
		wanted += bad->reads_begun;
		mod_delayed_work(readers, &bad->reader, 0);
	}
	if (wait_event_killable_timeout(bad->readers_end, READ_ONCE(bad->reads_ended) >= wanted,
					READ_TIMEOUT) <= 0)
		return true;
	guard(mutex)(&lists_lock);
	return !bad->is_known || overlaps(bad, PFN_PHYS(first_pfn), PFN_PHYS(last_pfn + 1) - 1);
}

int __init rxe_bad_blocks_init(void)
{
	readers = alloc_workqueue("rxe_badblocks", WQ_UNBOUND, 0);
	return readers ? 0 : -ENOMEM;
}

void rxe_bad_blocks_exit(void)
{
	destroy_workqueue(readers);
}
