/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The send engine: work.c reads requests, request.c sends them, and complete.c hears back. */
#ifndef RXE_TRANSPORT_REQUESTER_H
#define RXE_TRANSPORT_REQUESTER_H

#include "transport/doorbell.h"
#include "transport/engine.h"
#include "transport/flush_form.h"
#include "transport/ring.h"
#include "wire/psn.h"
#include "wire/wqe.h"

/* Unacknowledged PSNs. Loss shrinks the window, and progress widens it again. */
#define RXE_MAX_WINDOW		256
#define RXE_MIN_WINDOW		16
/* Nothing paces READ responses, so a long READ is asked for in parts of this many. */
#define RXE_READ_PART		128
#define RXE_RNR_RETRY_FOREVER	7
/* Time-outs in a row double, up to this factor, which is the most that IBA allows. */
#define RXE_MAX_BACK_OFF	4
/* After this many, batches are taken to be what the path loses. */
#define RXE_MAX_BATCH_TIMEOUTS	3

struct rxe_qp;

/* The kernel's copy of a work request, from when it is reached until it completes. */
struct rxe_work {
	struct list_head node;
	struct rxe_wr wr;
	u32 psn, end;		/* the PSNs that it takes; a local one takes none */
	bool started;
	u8 tries;		/* of a FLUSH: how often it has been sent */
	enum ib_wc_status status;	/* an error is reported once it is the oldest */
	struct rxe_path path;	/* of a datagram */
	union {
		DECLARE_FLEX_ARRAY(struct rxe_sge, sges);
		DECLARE_FLEX_ARRAY(u8, data);
	};
};

struct rxe_requester {
	struct rxe_engine engine;
	struct rxe_doorbell doorbell;
	struct rxe_ring ring;
	struct rxe_cq *cq;
	struct rxe_wr_limits limits;
	bool signal_all;
	bool report_drained;
	u8 retry_limit, rnr_limit;
	u8 credits;
	unsigned long timeout;	/* in jiffies; 0 is none */

	struct list_head works;

	struct_group(traffic,
		u32 fetched;		/* how many works are listed */
		struct rxe_work *next;	/* the one at the cursor, if it is listed */

		/* unacked <= cursor <= sent <= assigned */
		u32 unacked, cursor, sent, assigned;
		u32 window_cut;		/* how far the window is below its maximum */
		u8 credits_used;

		/* Each counts since the last progress. */
		u8 retries, quick_retries, rnr_retries, refusals;
		bool recovering;	/* so more signs of the same loss are ignored */
		u32 last_stray;

		u8 batch_timeouts;	/* since a packet last arrived at its first try */
		u32 resent;		/* the PSNs before this one were sent again */

		struct rxe_flush_form form;

		bool draining;
		bool paused;
		unsigned long resume_at, deadline;
	);
};

void rxe_requester_run(struct rxe_engine *engine);
void rxe_requester_reset(struct rxe_requester *req);
void rxe_requester_set_psn(struct rxe_requester *req, u32 psn);

/* work.c */
struct rxe_work *rxe_fetch_work(struct rxe_qp *qp);
void rxe_release_work(struct rxe_requester *req, struct rxe_work *work);
void rxe_works_exit(void);

/* request.c */
void rxe_send_requests(struct rxe_qp *qp);
void rxe_rewind(struct rxe_requester *req, u32 psn);
void rxe_pause(struct rxe_requester *req, unsigned long delay);

/* However the producer index is set, no more than the ring's capacity is ever held. */
static inline u32 rxe_unfetched(const struct rxe_requester *req)
{
	return min(rxe_ring_filled_from(&req->ring, req->ring.consumed + req->fetched),
		   req->ring.mask - req->fetched);
}

static inline u32 rxe_window(const struct rxe_requester *req)
{
	return RXE_MAX_WINDOW - req->window_cut;
}

static inline struct rxe_work *rxe_oldest_work(struct rxe_requester *req)
{
	return list_first_entry_or_null(&req->works, struct rxe_work, node);
}

static inline struct rxe_work *rxe_work_after(struct rxe_requester *req, struct rxe_work *work)
{
	return list_is_last(&work->node, &req->works) ? NULL : list_next_entry(work, node);
}

#endif
