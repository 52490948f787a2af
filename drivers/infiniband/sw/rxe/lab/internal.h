/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The inside of a watch. Callers hold the watch's lock, unless a comment says otherwise. */
#ifndef RXE_LAB_INTERNAL_H
#define RXE_LAB_INTERNAL_H

#include <linux/fs.h>
#include <linux/mutex.h>
#include <linux/wait.h>

#include "lab/watch.h"

/* A run of an area's addresses that is contiguous in one file. */
struct rxe_extent {
	u64 address, end;
	u64 object, position;
};

struct rxe_area {
	struct list_head node;
	struct rxe_watch *watch;
	struct pid *owner;
	unsigned long users;	/* references: one for the region, one for each piece */
	struct rxe_watched_region region;
	/* These are freed when the region is deregistered. */
	struct mm_struct *mm;
	struct rxe_extent *extents;
	unsigned int extent_count;
};

struct rxe_piece {
	struct rb_node place;	/* unlinked once the region is deregistered */
	struct list_head age;
	struct rxe_area *area;
	u64 number;
	struct rxe_watched_piece is;
	u8 bytes[];		/* the old contents, followed by the new */
};

/* watch.c. The mutex guards the list, and each watch's controller and key. */
extern struct mutex rxe_watches_lock;
extern struct list_head rxe_watches;
/* The next two sleep. Their callers hold that mutex, and not the watch's lock. */
void rxe_watch_switch(struct rxe_watch *watch, bool on);
void rxe_watch_end_dark(struct rxe_watch *watch);
void rxe_watch_darken(struct rxe_watch *watch);
bool rxe_watch_step(struct rxe_watch *watch, struct rxe_watch_point point, bool pass);

/* area.c */
const struct rxe_extent *rxe_area_extent(const struct rxe_area *area, u64 address);
void rxe_area_put(struct rxe_area *area);

/* log.c. Logs a store at @address, and the caller fills in the bytes. NULL if out of memory. */
struct rxe_piece *rxe_log_add(struct rxe_area *area, const struct rxe_actor *actor, u64 address,
			      u32 length);
/* Moves the listing's cursor to the next piece. */
void rxe_log_advance(struct rxe_undo_log *log);
/* Marks @qpn's stores in this range as durable. A @qpn of 0 is the owner, and covers all QPs. */
void rxe_log_persist(struct rxe_area *area, u32 qpn, u64 address, u64 length);
/* For a deregistered region: its pieces cannot be undone, and are kept only for listings. */
void rxe_log_abandon(struct rxe_area *area);
/* Evicts the oldest pieces until the log is within its limit. */
void rxe_log_trim(struct rxe_undo_log *log);
void rxe_log_clear(struct rxe_undo_log *log);

/* owner.c and powercut.c. These sleep, and their callers hold no watch's lock. */
int rxe_owners_init(void);
void rxe_owners_exit(void);
/* Call it with the mutex held, after a watch is switched or its darkness ends. It wakes owners. */
void rxe_owners_notify(void);
/* The watch's share of the control file's operations. */
ssize_t rxe_owner_report(struct file *file, const char __user *from, size_t size, loff_t *position);
int rxe_owner_map_flag(struct file *file, struct vm_area_struct *vma);
long rxe_powercut_command(struct file *file, unsigned int number, void __user *argument);
void rxe_powercut_close(struct file *file);

#endif
