/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A subject is a QP in a session. It gains and loses that state only while its engines are stopped,
 * and a session outlives its subjects. Each side is used only by the owner of its engine.
 */
#ifndef RXE_LAB_SUBJECT_H
#define RXE_LAB_SUBJECT_H

#include <linux/rbtree.h>

#include "cause/record.h"
#include "lab/lab.h"
#include "lab/stopwatch.h"

struct ib_qp;
struct mm_struct;
struct sk_buff;

/* What the rules have ordered for one request. */
struct rxe_orders {
	unsigned long until;	/* with is_delayed, in jiffies */
	u32 rnr_naks;
	u32 packet;		/* which one packet_fault hits: take it modulo their number */
	u32 down_ms;
	u8 packet_fault, event;	/* enum rxe_fault */
	u8 status;		/* not 0: it fails */
	bool is_delayed, is_held, silences;
};

/* A fault that waits for its packet. */
struct rxe_tamper {
	u8 fault;
	u32 psn;
	bool passing;		/* the lab itself is sending */
	/* A packet that is kept until the next one has left, or until late_until. */
	struct sk_buff *late;
	bool late_same_device;
	unsigned long late_until;
};

/* The requester's or the responder's part of a subject. */
struct rxe_side {
	struct rxe_subject *subject;
	bool is_responder;
	u64 requests;		/* how many the rules have seen */
	bool has_orders;	/* the request at hand has been through the rules */
	struct rxe_orders orders;
	struct rxe_tamper tamper;
	struct rxe_stopwatch stopwatch;
};

/* Received data that strict mode has yet to put into memory. */
struct rxe_stash {
	struct list_head chunks;
	u32 bytes;
};

struct rxe_chunk {
	struct list_head node;
	u64 at;			/* an offset in the receive, or a WRITE's address */
	u32 size;
	u8 bytes[];
};

struct rxe_subject {
	struct rxe_session *session;
	struct rxe_party *party;
	struct ib_qp *ibqp;
	u32 ordinal;		/* its place among the session's QPs, from 1 */
	u32 checks;
	bool is_silenced;
	struct rxe_side requester, responder;
	void *posting, *placing;	/* the state of strict mode in each half's lab.c */
};

/* A range of a process's memory that a request is to send, or to fill. */
struct rxe_source {
	struct rb_node node;
	u64 first, last, subtree_last;
	const struct mm_struct *mm;
};

/*
 * session.c. The caller holds the lock that the ops of lab.h take, which keeps the session from
 * ending. The first returns the session of a QP that the current task is creating, or NULL.
 */
struct rxe_session *rxe_session_of_caller(bool is_user);
bool rxe_session_adopts(const struct rxe_session *session, const struct rxe_party *party);

/* subject.c. Both sleep. Only a QP that @is_new can be checked strictly. NULL without memory. */
struct rxe_subject *rxe_subject_create(struct rxe_session *session, struct rxe_party *party,
				       struct ib_qp *ibqp, bool is_new);
void rxe_subject_destroy(struct rxe_subject *subject);
/* The QP has been reset. */
void rxe_subject_reset(struct rxe_subject *subject);

/* Reports a mistake, unless @check is off. Returns whether it did. */
bool rxe_subject_find(struct rxe_subject *subject, enum rxe_check check,
		      const struct rxe_facts *facts);
/* A seeded delay for the @nth request of a side, in the stopwatch's units. */
u32 rxe_side_lateness(const struct rxe_side *side, u64 nth);

/* Room for @size more bytes at the end, or NULL if the stash or the session has too much. */
struct rxe_chunk *rxe_stash_add(struct rxe_subject *subject, struct rxe_stash *stash, u64 at,
				u32 size, bool is_last);
void rxe_stash_remove(struct rxe_subject *subject, struct rxe_stash *stash,
		      struct rxe_chunk *chunk);
void rxe_stash_clear(struct rxe_subject *subject, struct rxe_stash *stash);

/* rules.c. Counts the request that @facts describes, sets the side's orders, and reports them. */
void rxe_side_take_orders(struct rxe_side *side, struct rxe_facts *facts);

/* outage.c. The subject's device goes down for @ms, or dies, for all of the session. */
void rxe_subject_begin_outage(struct rxe_subject *subject, bool is_fatal, u32 ms);
bool rxe_subject_is_silent(const struct rxe_subject *subject);
bool rxe_subject_is_dead(const struct rxe_subject *subject);

/*
 * sources.c. A program may receive into a buffer that it is sending, so a change of a send buffer
 * counts only if the device has stored nothing there meanwhile. Bottom halves are off.
 */
void rxe_source_begin(struct rxe_subject *subject, struct rxe_source *source);
/* Returns false if the device has stored to it, or it has ended before. */
bool rxe_source_end(struct rxe_subject *subject, struct rxe_source *source);
/* Call it both before and after a store, since either may overlap with another CPU's sum. */
void rxe_sources_overwrite(struct rxe_subject *subject, const struct mm_struct *mm, u64 address,
			   u32 size);

#endif
