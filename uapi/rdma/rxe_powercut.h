/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/* How a region's owner, and rflush-powercut, talk to the driver's watch. */
#ifndef RXE_POWERCUT_H
#define RXE_POWERCUT_H

#include <linux/ioctl.h>
#include <linux/types.h>

/*
 * Anyone may write one struct rxe_owner_report at a time to this file. While a cut
 * is under way, the write waits. The file's first page can be mapped for reading, and
 * begins with a __u32 that is 0 while no device is watched, so reports can be skipped.
 */
#define RXE_OWNER_FILE		"/proc/driver/rxe_flush"

#define RXE_OWNER_WILL_STORE	1	/* @value, of @length 8, at an aligned @address */
#define RXE_OWNER_PERSISTED	2	/* the range has been made durable */

struct rxe_owner_report {
	__u64 what;
	__u64 address, length;	/* in the calling process */
	__u64 value;
};

/* The rest is private to the driver and the rflush-powercut of its own version. */

/* An update is kept in pieces that do not cross a block, so that a __u64 has a bit per word. */
#define RXE_WATCH_WORD		8
#define RXE_WATCH_LINE		64
#define RXE_WATCH_BLOCK		512

enum rxe_watched_operation {
	RXE_WATCHED_NOTHING,
	RXE_WATCHED_WRITE,
	RXE_WATCHED_SEND,
	RXE_WATCHED_ATOMIC,
	RXE_WATCHED_ATOMIC_WRITE,
	RXE_WATCHED_READ,
	RXE_WATCHED_FLUSH,
	RXE_WATCHED_OWNER_STORE,
	RXE_WATCHED_OWNER_PERSIST,
};

/* How a FLUSH failed to make an update safe. A later one in this list came closer. */
enum rxe_near_miss {
	RXE_MISS_NONE,
	RXE_MISS_RANGE,
	RXE_MISS_QP,
	RXE_MISS_GLOBAL,
};

struct rxe_watched_region {
	__u64 serial;
	__u64 address, length;	/* in its owner */
	__u32 key;
	__s32 owner;		/* 0 if it has ended, or the caller cannot see it */
	__u32 gone;
	char file[36];		/* without its folders */
};

struct rxe_watched_flush {
	__u64 address, length;
	__u32 qpn;
	__u32 miss;
};

struct rxe_watched_piece {
	__u64 object, position;	/* the file and the place in it: the same in all regions */
	__u64 address;
	__u64 at_risk;		/* the words of its block that a cut could roll back */
	struct rxe_watched_flush flush;
	__u32 qpn;		/* 0 for the owner. The top byte tells its connections apart. */
	__u32 message;		/* with the QP and the operation, names the update */
	__u32 length;
	__u32 operation;
};

/*
 * An entry of the listing. First come the regions, whose pieces are empty; then the pieces,
 * oldest first. Each is followed by its old bytes and then its new ones, with no padding.
 */
struct rxe_watch_entry {
	struct rxe_watched_region region;
	struct rxe_watched_piece piece;
};

/* A moment at which a cut can come: just before a request, a response or an owner's report. */
struct rxe_watch_point {
	__u32 operation;
	__u32 qpn;
	__u32 is_response;
	__u32 reserved;
};

/*
 * Commands on RXE_OWNER_FILE, which need CAP_SYS_ADMIN. Each returns the status. All but the first
 * need an earlier RXE_WATCH_START.
 */
struct rxe_watch_command {
	char device[64];
	__u64 argument;
	__u64 buffer;

	__u64 limit, used;	/* bytes */
	__u64 updated;		/* bytes that have been watched landing */
	__u64 evicted;		/* bytes that were at risk, and count as written back */
	__u64 points;		/* that have been passed */
	__u64 listing_size;
	struct rxe_watch_point point;	/* at which it went dark, if it did by itself */
	__u32 dark;
	__u32 reserved;
};

#define RXE_WATCH_COMMAND(number)	_IOWR(0x1b, 0xe0 + (number), struct rxe_watch_command)
/* The argument is the limit. */
#define RXE_WATCH_START		RXE_WATCH_COMMAND(0)
#define RXE_WATCH_STOP		RXE_WATCH_COMMAND(1)
#define RXE_WATCH_STATUS	RXE_WATCH_COMMAND(2)
/* The argument is the buffer's size. ENOSPC if it is too small. */
#define RXE_WATCH_LIST		RXE_WATCH_COMMAND(3)
/*
 * These two give the device to one open file, until that is closed, which ends any dark.
 * RESTART forgets all updates and counts, and ends the dark; its argument, unless 0, is the
 * point at which the device goes dark by itself. A dark device sends and takes no packet,
 * and the connections that it had never will again.
 */
#define RXE_WATCH_RESTART	RXE_WATCH_COMMAND(4)
#define RXE_WATCH_DARKEN	RXE_WATCH_COMMAND(5)

#endif
