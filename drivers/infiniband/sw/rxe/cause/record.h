/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A device's record of recent incidents. Each place that refuses, fails or drops something makes
 * one call, which feeds the record, the counter, the tracepoint and dynamic debug.
 *
 * A record's lock nests inside all other locks.
 */
#ifndef RXE_CAUSE_RECORD_H
#define RXE_CAUSE_RECORD_H

#include <linux/sched.h>
#include <linux/spinlock.h>
#include <rdma/rxe_cause.h>

#include "stats.h"

struct net;
struct rxe_entries;

struct rxe_record {
	struct list_head node;
	const char *name;	/* the device's */
	const struct net *net;
	struct rxe_stats __percpu *stats;
	spinlock_t lock;	/* guards the entries */
	struct rxe_entries *entries;
};

/* Whom an incident concerns: a QP, or the caller of a verb. */
struct rxe_party {
	struct rxe_record *record;
	struct pid *process;	/* NULL for a kernel consumer */
	kuid_t user;		/* invalid for a kernel consumer */
	u32 qpn;
	u32 session;
	u16 last_cause;
	char name[TASK_COMM_LEN];
};

/* A pointer to facts with this cause and these values, valid until the end of the block. */
#define RXE_FACTS(name, ...) \
	(&(struct rxe_facts){ .cause = RXE_CAUSE_##name, .values = { __VA_ARGS__ } })

/* These sleep. The first two add and remove the file through which all records are read. */
int rxe_records_init(void);
void rxe_records_exit(void);
/* -ENOMEM. It may be destroyed even so, and also if it is only zeros. */
int rxe_record_init(struct rxe_record *record, const char *name, const struct net *net,
		    struct rxe_stats __percpu *stats);
void rxe_record_destroy(struct rxe_record *record);

/* The rest works in any context. A user's party is the current process. */
void rxe_party_init(struct rxe_party *party, struct rxe_record *record, bool is_user);
void rxe_party_destroy(struct rxe_party *party);
/* Whether the current process may know of the party's incidents. */
bool rxe_party_is_visible(const struct rxe_party *party);

__cold void rxe_report(struct rxe_party *party, enum rxe_outcome outcome,
		       const struct rxe_facts *facts);
/* For a packet that belongs to no QP. Any user may read this, so it must hold no key. */
__cold void rxe_report_stray(struct rxe_record *record, const struct rxe_facts *facts);

#endif
