// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The commands of rflush-powercut. */
#include <linux/pid.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "lab/internal.h"

/* A listing is gathered under the lock in parts of this size, and copied out between them. */
#define PART_SIZE	SZ_64K
#define MAX_ENTRY	(sizeof(struct rxe_watch_entry) + 2 * RXE_WATCH_BLOCK)

struct listing {
	u8 *part;
	size_t filled;
	u64 last_area, last_piece;	/* the last area listed, and the last piece to list */
};

/* After an exec, the same process has other memory, which a cut must not write to. */
static pid_t owner_of(const struct rxe_area *area)
{
	struct task_struct *task;

	guard(rcu)();
	task = area->region.gone ? NULL : pid_task(area->owner, PIDTYPE_TGID);
	return task && READ_ONCE(task->mm) == area->mm ? pid_vnr(area->owner) : 0;
}

static bool list_entry_for(struct listing *listing, const struct rxe_area *area,
			   const struct rxe_piece *piece)
{
	struct rxe_watch_entry entry = { .region = area->region };
	u8 *to = listing->part + listing->filled;

	if (listing->filled + MAX_ENTRY > PART_SIZE)
		return false;
	entry.region.owner = owner_of(area);
	if (piece) {
		entry.piece = piece->is;
		memcpy(to + sizeof(entry), piece->bytes, 2 * piece->is.length);
	}
	memcpy(to, &entry, sizeof(entry));
	listing->filled += sizeof(entry) + 2 * entry.piece.length;
	return true;
}

static void gather_part(struct rxe_watch *watch, struct listing *listing)
{
	struct rxe_undo_log *log = &watch->log;
	struct rxe_area *area;

	listing->filled = 0;
	list_for_each_entry(area, &watch->areas, node) {
		if (area->region.serial <= listing->last_area)
			continue;
		if (!list_entry_for(listing, area, NULL))
			return;
		listing->last_area = area->region.serial;
	}
	listing->last_area = U64_MAX;
	while (log->cursor && log->cursor->number <= listing->last_piece &&
	       list_entry_for(listing, log->cursor->area, log->cursor))
		rxe_log_advance(log);
}

static int list_watch(struct rxe_watch *watch, struct rxe_watch_command *command)
{
	struct listing listing = { .part = kvmalloc(PART_SIZE, GFP_KERNEL) };
	int err = listing.part ? 0 : -ENOMEM;

	spin_lock_bh(&watch->lock);
	listing.last_piece = watch->log.pieces;
	watch->log.cursor = list_first_entry_or_null(&watch->log.by_age, struct rxe_piece, age);
	spin_unlock_bh(&watch->lock);

	for (command->listing_size = 0; !err; command->listing_size += listing.filled) {
		spin_lock_bh(&watch->lock);
		gather_part(watch, &listing);
		spin_unlock_bh(&watch->lock);
		if (!listing.filled)
			break;
		if (command->listing_size + listing.filled > command->argument)
			err = -ENOSPC;
		else if (copy_to_user(u64_to_user_ptr(command->buffer + command->listing_size),
				      listing.part, listing.filled))
			err = -EFAULT;
		cond_resched();
	}
	kvfree(listing.part);
	return err;
}

static void start_watch(struct rxe_watch *watch, u64 limit)
{
	spin_lock_bh(&watch->lock);
	watch->log.limit = limit;
	rxe_log_trim(&watch->log);
	spin_unlock_bh(&watch->lock);
	rxe_watch_switch(watch, true);
}

static void restart_watch(struct rxe_watch *watch, u64 dark_at)
{
	rxe_watch_end_dark(watch);
	spin_lock_bh(&watch->lock);
	rxe_log_clear(&watch->log);
	watch->points = 0;
	WRITE_ONCE(watch->dark_at, dark_at);
	spin_unlock_bh(&watch->lock);
}

static void darken_watch(struct rxe_watch *watch)
{
	spin_lock_bh(&watch->lock);
	rxe_watch_darken(watch);
	spin_unlock_bh(&watch->lock);
	/* Engines run under RCU, so after this no store is still in progress. */
	synchronize_rcu_expedited();
}

static int run_command(struct rxe_watch *watch, struct file *file, unsigned int number,
		       struct rxe_watch_command *command)
{
	bool is_free = !watch->controller || watch->controller == file;

	if (number == RXE_WATCH_START) {
		start_watch(watch, command->argument);
		return 0;
	}
	if (!watch->on)
		return -ENODATA;
	switch (number) {
	case RXE_WATCH_STATUS:
		return 0;
	case RXE_WATCH_LIST:
		return list_watch(watch, command);
	case RXE_WATCH_STOP:
		if (watch->controller)
			return -EBUSY;
		rxe_watch_switch(watch, false);
		return 0;
	case RXE_WATCH_RESTART:
	case RXE_WATCH_DARKEN:
		if (!is_free)
			return -EBUSY;
		watch->controller = file;
		if (number == RXE_WATCH_DARKEN)
			darken_watch(watch);
		else
			restart_watch(watch, command->argument);
		return 0;
	}
	return -ENOTTY;
}

static void fill_status(struct rxe_watch *watch, struct rxe_watch_command *command)
{
	spin_lock_bh(&watch->lock);
	command->limit = watch->log.limit;
	command->used = watch->log.used;
	command->updated = watch->log.updated;
	command->evicted = watch->log.evicted;
	command->points = watch->points;
	command->point = watch->point;
	command->dark = watch->dark;
	spin_unlock_bh(&watch->lock);
}

long rxe_powercut_command(struct file *file, unsigned int number, void __user *argument)
{
	struct rxe_watch_command command;
	struct rxe_watch *watch;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (_IOC_SIZE(number) != sizeof(command))
		return -ENOTTY;
	if (copy_from_user(&command, argument, sizeof(command)))
		return -EFAULT;

	guard(mutex)(&rxe_watches_lock);
	list_for_each_entry(watch, &rxe_watches, node) {
		if (!command.device[0] ||
		    strncmp(watch->name, command.device, sizeof(command.device)))
			continue;
		err = run_command(watch, file, number, &command);
		fill_status(watch, &command);
		return copy_to_user(argument, &command, sizeof(command)) ? -EFAULT : err;
	}
	return -ENODEV;
}

/* Closing the control file ends any darkness that it began, even if the program was killed. */
void rxe_powercut_close(struct file *file)
{
	struct rxe_watch *watch;

	guard(mutex)(&rxe_watches_lock);
	list_for_each_entry(watch, &rxe_watches, node) {
		if (watch->controller == file) {
			watch->controller = NULL;
			rxe_watch_end_dark(watch);
		}
	}
}
