/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A watch keeps the old contents of persistent memory until they are flushed, and can silence
 * its device, so that rflush-powercut can play a power cut. The driver undoes nothing itself.
 * This is all that other folders know of it. A watch's lock is the innermost.
 */
#ifndef RXE_WATCH_WATCH_H
#define RXE_WATCH_WATCH_H

#include <linux/jump_label.h>
#include <linux/rbtree.h>
#include <linux/spinlock.h>
#include <rdma/rxe_powercut.h>

struct rxe_area;
struct rxe_piece;

/* The pieces of updates that are at risk. */
struct rxe_undo_log {
	struct rb_root by_place;
	struct list_head by_age;
	struct rxe_piece *cursor;	/* the next that a listing takes */
	u64 pieces;			/* ever made */
	u64 steps;			/* that the present FLUSH has walked */
	u64 limit, used, updated, evicted;
};

struct rxe_watch {
	struct list_head node;
	const char *name;		/* its device's */
	const struct file *controller;
	bool holds_key;

	spinlock_t lock;		/* guards the rest */
	bool on, dark;
	u32 era;			/* it rises at each cut, and is never 0 */
	u64 points, dark_at;
	struct rxe_watch_point point;
	struct list_head areas;
	u64 areas_made;
	struct rxe_undo_log log;
};

/* One half of a QP, as the source of updates. Only its engine's owner uses it. */
struct rxe_actor {
	struct rxe_watch *watch;
	u32 qpn;			/* and in its top byte, how often the QP was connected */
	u32 message;
	enum rxe_watched_operation operation;
	u64 flushed_after;		/* how many pieces had been made at its latest FLUSH */
};

DECLARE_STATIC_KEY_FALSE(rxe_watch_key);

/* While this is false, none of the calls that take an actor needs to be made. */
static __always_inline bool rxe_watching(void)
{
	return static_branch_unlikely(&rxe_watch_key);
}

/* These sleep. */
int rxe_watches_init(void);
void rxe_watches_exit(void);
void rxe_watch_init(struct rxe_watch *watch, const char *name);
void rxe_watch_destroy(struct rxe_watch *watch);

/*
 * An area is a persistent region of the current process, whether or not the watch is on. These
 * sleep. NULL without memory. Closing one takes NULL too, and no access to it may be under way.
 */
struct rxe_area *rxe_area_open(struct rxe_watch *watch, u64 address, u64 length);
void rxe_area_set_key(struct rxe_area *area, u32 key);
void rxe_area_close(struct rxe_area *area);

/*
 * The rest is called with bottom halves off, and offsets count from the area's first page.
 * These two enclose a store to @memory, and the first cuts *@size to what it can take.
 * They hold the watch's lock, so that the log has the stores' own order.
 */
struct rxe_piece *rxe_watch_begin_store(struct rxe_actor *actor, struct rxe_area *area, u64 offset,
					const void *memory, u32 *size);
void rxe_watch_end_store(struct rxe_actor *actor, struct rxe_piece *piece, const void *memory);

/* A FLUSH has succeeded. Returns what that cost, in packets of an engine's budget. */
int rxe_watch_flush(struct rxe_actor *actor, struct rxe_area *area, u64 offset, u64 length,
		    bool persistent);

/* For a stopped engine, whose QP begins a new connection. Returns the era. */
static inline u32 rxe_watch_connect(struct rxe_actor *actor)
{
	actor->qpn += BIT(24);
	return READ_ONCE(actor->watch->era);
}

/* Whether a cut has been set for some point. */
static inline bool rxe_watch_is_armed(const struct rxe_watch *watch)
{
	return READ_ONCE(watch->dark_at);
}

/*
 * A point before the actor's present operation, or before its response. False if the
 * device goes dark there. Reaching one again and again counts nothing; passing it does.
 */
bool rxe_watch_reach(struct rxe_actor *actor, bool is_response);
bool rxe_watch_pass(struct rxe_actor *actor, bool is_response);

/* Whether a connection that was made in @era, or with 0 a datagram QP, must stay silent. */
static inline bool rxe_watch_silences(const struct rxe_watch *watch, u32 era)
{
	return READ_ONCE(watch->dark) || (era && era != READ_ONCE(watch->era));
}

#endif
