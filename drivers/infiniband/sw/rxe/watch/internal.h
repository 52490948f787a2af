/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What this folder's files call in each other. They hold the watch's lock unless it says not. */
#ifndef RXE_WATCH_INTERNAL_H
#define RXE_WATCH_INTERNAL_H

#include <linux/mutex.h>
#include <linux/wait.h>

#include "watch/watch.h"

/* A run of an area's addresses that is contiguous in one file. */
struct rxe_extent {
	u64 address, end;
	u64 object, position;
};

struct rxe_area {
	struct list_head node;
	struct rxe_watch *watch;
	struct pid *owner;
	unsigned long users;	/* its region, and its pieces */
	struct rxe_watched_region region;
	/* These go with the region. */
	struct mm_struct *mm;
	struct rxe_extent *extents;
	unsigned int extent_count;
};

struct rxe_piece {
	struct rb_node place;	/* empty once its region has gone */
	struct list_head age;
	struct rxe_area *area;
	u64 number;
	struct rxe_watched_piece is;
	u8 bytes[];		/* the old ones, then the new */
};

/* watch.c. The mutex guards the list, and each watch's controller and key. */
extern struct mutex rxe_watches_lock;
extern struct list_head rxe_watches;
/* These two hold that mutex, and not the watch's lock. They sleep. */
void rxe_watch_switch(struct rxe_watch *watch, bool on);
void rxe_watch_end_dark(struct rxe_watch *watch);
void rxe_watch_darken(struct rxe_watch *watch);
bool rxe_watch_step(struct rxe_watch *watch, struct rxe_watch_point point, bool pass);

/* area.c */
const struct rxe_extent *rxe_area_extent(const struct rxe_area *area, u64 address);
void rxe_area_put(struct rxe_area *area);

/* log.c: a piece for a store at @address, whose bytes are yet to be filled in; or NULL. */
struct rxe_piece *rxe_log_add(struct rxe_area *area, const struct rxe_actor *actor, u64 address,
			      u32 length);
/* Moves the cursor on. */
void rxe_log_advance(struct rxe_undo_log *log);
/* Makes safe what @qpn has stored in a range of the area. The owner, 0, does it for all. */
void rxe_log_persist(struct rxe_area *area, u32 qpn, u64 address, u64 length);
/* The area's pieces can no longer be undone, and stay only to be listed. */
void rxe_log_abandon(struct rxe_area *area);
/* Evicts the oldest until the limit holds. */
void rxe_log_trim(struct rxe_undo_log *log);
void rxe_log_clear(struct rxe_undo_log *log);

/* owner.c and control.c hold no lock of a watch. These sleep. */
int rxe_owners_init(void);
void rxe_owners_exit(void);
/* With the mutex: something has changed that owners may be looking at, or waiting for. */
void rxe_owners_notify(void);
void rxe_control_init(void);
void rxe_control_exit(void);

#endif
