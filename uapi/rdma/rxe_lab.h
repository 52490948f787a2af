/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/* How rxe-lab orders faults and checks. It is private to the driver and the program of one version. */
#ifndef RXE_LAB_H
#define RXE_LAB_H

#include <linux/ioctl.h>

#include "rxe_cause.h"
#include "rxe_powercut.h"

#define RXE_LAB_MAX_RULES 16

enum rxe_fault {
	RXE_FAULT_NONE,
	RXE_FAULT_ERROR,	/* the value is a status, or 0 for the QP's usual one */
	/* For these four, the value is the packet's number from 1, or 0 for a seeded one. */
	RXE_FAULT_DROP,
	RXE_FAULT_DUPLICATE,
	RXE_FAULT_REORDER,
	RXE_FAULT_CORRUPT,
	RXE_FAULT_DELAY,	/* milliseconds */
	RXE_FAULT_HOLD,
	RXE_FAULT_SILENCE,
	RXE_FAULT_RNR,		/* how many times */
	RXE_FAULT_PORT_DOWN,	/* milliseconds */
	RXE_FAULT_DEVICE_FATAL,
	RXE_FAULT_QP_FATAL,
	RXE_FAULT_CQ_OVERFLOW,
	RXE_FAULT_VERB,		/* an errno */
};

/* The requests that fit ops, qp and the end are counted. Each of the next three narrows them. */
struct rxe_rule {
	__u64 ops;		/* a bit for each enum rxe_op */
	__u64 nth, every;	/* 0: any */
	__u64 chance;		/* in 2^32 */
	__u32 qp;		/* with RXE_PLAN_ALL its number, else its place from 1; 0: any */
	__u32 at_responder;
	__u32 fault;
	__u32 value;
};

/* The parts of strict mode. */
enum rxe_check {
	RXE_CHECK_LATE = 1 << 0,
	RXE_CHECK_SEND_BUFFER = 1 << 1,
	RXE_CHECK_FENCE = 1 << 2,
	RXE_CHECK_SIGNAL = 1 << 3,
	RXE_CHECK_MAPPING = 1 << 4,
	RXE_CHECK_CQ = 1 << 5,
	RXE_CHECK_MTU = 1 << 6,
	RXE_CHECK_WIDE_NUMBERS = 1 << 7,
	RXE_CHECK_REORDER_RELAXED = 1 << 8,
	RXE_CHECK_REORDER_ALL = 1 << 9,
};

/* 0 leaves the device's own. */
struct rxe_limits {
	__u32 wr, sge, inline_bytes, rd_atomic;
};

#define RXE_PLAN_ALL 1

/* It applies to the caller's descendants that start later, or else to process @pid and to its own. */
struct rxe_plan {
	__u64 seed;
	__u32 flags;
	__s32 pid;
	__u32 uid;		/* this user may release held requests too */
	__u32 checks;
	__u32 lateness;		/* in microseconds of a thread's running time, on average */
	__u32 rule_count;
	struct rxe_limits limits;
	struct rxe_rule rules[RXE_LAB_MAX_RULES];
};

struct rxe_progress {
	__u32 session;
	__u32 qps;
	__u64 findings;
	__u64 seen[RXE_LAB_MAX_RULES], fired[RXE_LAB_MAX_RULES];
};

/* Commands on RXE_OWNER_FILE. This one needs CAP_SYS_ADMIN, and lasts until the file is closed. */
#define RXE_LAB_START		_IOW(0x1b, 0xf0, struct rxe_plan)
#define RXE_LAB_PROGRESS	_IOR(0x1b, 0xf1, struct rxe_progress)
/*
 * Ends the holds of the caller's session or, if it is in none, of all that it may. Returns how
 * many requests were held; ESRCH if there is no such session.
 */
#define RXE_LAB_RELEASE		_IO(0x1b, 0xf2)

#endif
