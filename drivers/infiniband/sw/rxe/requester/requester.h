/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The half of a QP that turns work requests into packets, and their responses into completions. */
#ifndef RXE_REQUESTER_REQUESTER_H
#define RXE_REQUESTER_REQUESTER_H

#include "queue/connection.h"
#include "queue/cq.h"
#include "queue/send.h"
#include "requester/doorbell.h"
#include "requester/flush_form.h"
#include "requester/window.h"

/* Outside this folder, only the engine is used. */
struct rxe_requester {
	struct rxe_engine engine;
	struct rxe_connection *conn;
	struct rxe_send_queue *queue;
	struct rxe_cq *cq;
	struct rxe_doorbell doorbell;
	struct rxe_window window;
	bool report_drained;
	u8 retry_limit, rnr_limit;
	unsigned long timeout;	/* in jiffies; 0 is none */

	struct list_head works;

	struct_group(traffic,
		u32 fetched;		/* how many works are listed */
		struct rxe_work *next;	/* the one at the cursor, if it is listed */

		/* unacked <= cursor <= sent <= assigned */
		u32 unacked, cursor, sent, assigned;

		/* Each counts since the last progress. */
		u8 retries, quick_retries, rnr_retries, refusals;
		bool recovering;	/* so more signs of the same loss are ignored */
		u32 last_stray;

		u8 batch_timeouts;	/* since a packet last arrived at its first try */
		u32 resent;		/* the PSNs before this one were sent again */

		struct rxe_flush_form form;

		/* These only serve to explain why retries have run out. */
		u32 first_psn;
		bool has_gap, has_other_psn;
		u32 gap;		/* the peer has shown that this packet was lost */
		u32 other_psn;		/* the peer expects this one first */

		bool draining;
		bool paused;
		unsigned long resume_at, deadline;
	);
};

/* Frees the works that CPUs keep for reuse, once no QP is left. */
void rxe_works_exit(void);

/* -ENOMEM; it must be destroyed even so. */
int rxe_requester_init(struct rxe_requester *req, struct rxe_connection *conn,
		       struct rxe_send_queue *queue, struct rxe_cq *cq);

/* For a stopped engine, in a context that may sleep. Both discard all requests silently. */
void rxe_requester_destroy(struct rxe_requester *req);
void rxe_requester_reset(struct rxe_requester *req);

/* For a stopped engine. @attr has all attributes, @mask the new ones. @drain starts SQD. */
void rxe_requester_configure(struct rxe_requester *req, const struct ib_qp_attr *attr, int mask,
			     bool drain);

/* These need no lock, and may be out of date at once. */
bool rxe_requester_is_draining(const struct rxe_requester *req);
u32 rxe_requester_next_psn(const struct rxe_requester *req);

/* For a user's QP, in process context. Each may run the engine. See doorbell.h. */
void rxe_requester_ring_doorbell(struct rxe_requester *req);
void rxe_requester_send_held(struct rxe_requester *req);
/* Under RCU, so it may be destroyed. Sends what is held, if it completes to @cq. */
void rxe_requester_end_hold(struct rxe_requester *req, const struct rxe_cq *cq);

/* For a stopped engine, in a context that may sleep. The QP becomes a subject, or stops being one. */
int rxe_requester_enter_lab(struct rxe_requester *req, struct rxe_subject *subject);
void rxe_requester_leave_lab(struct rxe_requester *req);
/* The same. It is strict mode's doorbell, and takes all new requests out of the ring. */
void rxe_requester_ring_strictly(struct rxe_requester *req);
/* The same. Those requests need not be late any longer. */
void rxe_requester_end_lateness(struct rxe_requester *req);

#endif
