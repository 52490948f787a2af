/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A watch lets rflush-powercut simulate a power cut on one device. It keeps an undo log: the old
 * contents of persistent memory that has been written and not yet flushed. It can also make the
 * device go dark, which drops all of its packets. The program does the undoing, not the driver.
 *
 * A point is a moment at which a cut can happen: before an operation, or before its response. A
 * piece is the part of one store that falls into one block of RXE_WATCH_BLOCK bytes.
 *
 * A watch's lock nests inside all other locks.
 */
#ifndef RXE_LAB_WATCH_H
#define RXE_LAB_WATCH_H

#include <linux/rbtree.h>
#include <linux/spinlock.h>
#include <rdma/rxe_powercut.h>

#include "lab/lab.h"

struct rxe_area;
struct rxe_piece;

/* The pieces of the stores that a power cut could still lose. */
struct rxe_undo_log {
	struct rb_root by_place;
	struct list_head by_age;
	struct rxe_piece *cursor;	/* the next piece that RXE_WATCH_LIST will copy */
	u64 pieces;			/* how many pieces have ever been logged */
	u64 steps;			/* how many pieces the current FLUSH has visited */
	u64 limit, used, updated, evicted;
};

struct rxe_watch {
	struct list_head node;
	const char *name;		/* the device's name */
	const struct file *controller;
	bool holds_key;

	spinlock_t lock;		/* guards the rest */
	bool on, dark;
	u32 era;			/* counts the cuts, starting from 1 */
	u64 points, dark_at;
	struct rxe_watch_point point;
	struct list_head areas;
	u64 areas_made;
	struct rxe_undo_log log;
};

/* A QP's requester or responder, as a source of stores. Only its engine's owner uses it. */
struct rxe_actor {
	struct rxe_watch *watch;
	u32 qpn;			/* the top byte counts the QP's connections */
	u32 message;
	enum rxe_watched_operation operation;
	u64 flushed_after;		/* log.pieces at the actor's latest FLUSH */
};

/* These sleep. */
void rxe_watch_init(struct rxe_watch *watch, const char *name);
void rxe_watch_destroy(struct rxe_watch *watch);

/*
 * An area tracks one persistent region of the current process, even while the watch is off. These
 * functions sleep. rxe_area_open() returns NULL if it is out of memory. rxe_area_close() accepts
 * NULL, and must not run while the region is being accessed.
 */
struct rxe_area *rxe_area_open(struct rxe_watch *watch, u64 address, u64 length);
void rxe_area_set_key(struct rxe_area *area, u32 key);
void rxe_area_close(struct rxe_area *area);

/*
 * The functions below are called with bottom halves off. Offsets count from the area's first page.
 *
 * Call begin and end around each store to @memory. Begin may lower *@size, so that the store stays
 * within one block. The watch's lock is held between the two, so the log has the stores in their
 * true order.
 */
struct rxe_piece *rxe_watch_begin_store(struct rxe_actor *actor, struct rxe_area *area, u64 offset,
					const void *memory, u32 *size);
void rxe_watch_end_store(struct rxe_actor *actor, struct rxe_piece *piece, const void *memory);

/* Call it after a successful FLUSH. Returns the work done, in packets of an engine's budget. */
int rxe_watch_flush(struct rxe_actor *actor, struct rxe_area *area, u64 offset, u64 length,
		    bool persistent);

/* Call it when a QP connects, with its engine stopped. Returns the current era. */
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
 * The actor is at a point: before its current operation, or before the response. Both return false
 * if the device is dark, or goes dark at this point. rxe_watch_reach() only checks, and may be
 * repeated. rxe_watch_pass() also counts the point.
 */
bool rxe_watch_reach(struct rxe_actor *actor, bool is_response);
bool rxe_watch_pass(struct rxe_actor *actor, bool is_response);

/*
 * Whether a QP must drop its packets: the device is dark, or the QP connected before the latest
 * cut. @era is from rxe_watch_connect(), or 0 for a datagram QP.
 */
static inline bool rxe_watch_silences(const struct rxe_watch *watch, u32 era)
{
	return READ_ONCE(watch->dark) || (era && era != READ_ONCE(watch->era));
}

#endif
