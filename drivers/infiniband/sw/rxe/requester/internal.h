/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What this folder's files call in each other. Only the engine's owner may. */
#ifndef RXE_REQUESTER_INTERNAL_H
#define RXE_REQUESTER_INTERNAL_H

#include "requester/requester.h"
#include "wire/psn.h"

/* After this many, batches are taken to be what the path loses. */
#define RXE_MAX_BATCH_TIMEOUTS 3

/* The kernel's copy of a work request, from when it is reached until it completes. */
struct rxe_work {
	struct list_head node;
	struct rxe_wr wr;
	u32 psn, end;		/* the PSNs that it takes; a local one takes none */
	bool started;
	u8 tries;		/* of a FLUSH: how often it has been sent */
	u16 cause;
	enum ib_wc_status status;	/* an error completes it once it is the oldest */
	struct rxe_posting *posting;	/* what strict mode knows of it */
	struct rxe_path path;	/* of a datagram */
	union {
		DECLARE_FLEX_ARRAY(struct rxe_sge, sges);
		DECLARE_FLEX_ARRAY(u8, data);
	};
};

/* However the producer index is set, no more than the ring's capacity is ever held. */
static inline u32 rxe_unfetched(const struct rxe_requester *req)
{
	const struct rxe_ring *ring = &req->queue->ring;

	return min(rxe_ring_filled_from(ring, ring->consumed + req->fetched),
		   ring->mask - req->fetched);
}

static inline bool rxe_has_failed(const struct rxe_requester *req)
{
	return READ_ONCE(req->conn->state) == IB_QPS_ERR;
}

static inline struct rxe_work *rxe_oldest_work(struct rxe_requester *req)
{
	return list_first_entry_or_null(&req->works, struct rxe_work, node);
}

static inline struct rxe_work *rxe_work_after(struct rxe_requester *req, struct rxe_work *work)
{
	return list_is_last(&work->node, &req->works) ? NULL : list_next_entry(work, node);
}

static inline bool rxe_is_signalled(const struct rxe_requester *req, const struct rxe_work *work)
{
	return req->queue->signal_all || work->wr.flags & RXE_SEND_SIGNALED;
}

static inline bool rxe_awaits_peer(const struct rxe_requester *req)
{
	return req->conn->service == RXE_RC && req->timeout && req->unacked != req->sent;
}

static inline void rxe_pause(struct rxe_requester *req, unsigned long delay)
{
	req->paused = true;
	req->resume_at = jiffies + delay;
}

static inline void rxe_set_psn(struct rxe_requester *req, u32 psn)
{
	req->unacked = psn;
	req->cursor = psn;
	req->sent = psn;
	req->assigned = psn;
	req->resent = psn;
}

/* kinds.c: one row for each kind of request. */
struct rxe_request_kind {
	/* Adds the kind's own fields to the packet at the cursor. Returns its PSNs. */
	u32 (*describe)(struct rxe_requester *req, const struct rxe_work *work,
			struct rxe_packet *pkt);
	/* Whether @pkt is the response that is due, with @size bytes. NULL if an ACK will do. */
	bool (*is_answer)(const struct rxe_packet *pkt, u32 size);
};

extern const struct rxe_request_kind rxe_request_kinds[];

/* work.c */
struct rxe_work *rxe_fetch_slot(struct rxe_requester *req);

/* Lists the next request of the ring, if there is one and memory for it. */
static inline struct rxe_work *rxe_fetch_work(struct rxe_requester *req)
{
	return rxe_unfetched(req) ? rxe_fetch_slot(req) : NULL;
}

void rxe_release_work(struct rxe_requester *req, struct rxe_work *work);
/* Completes the oldest work, and releases it. */
void rxe_complete_work(struct rxe_requester *req, struct rxe_work *work, enum ib_wc_status status);
/* Completes all that are acknowledged, up to one that has failed. */
void rxe_retire_works(struct rxe_requester *req);
/* Adds what it is to @facts. */
void rxe_describe_work(const struct rxe_requester *req, const struct rxe_work *work,
		       struct rxe_facts *facts);
/* Reports its failure. It completes with @status, and fails the QP, once it is the oldest. */
__cold void rxe_fail_work(struct rxe_requester *req, struct rxe_work *work,
			  enum ib_wc_status status, struct rxe_facts *facts);
/* Fails the work that holds @psn at once, and with it the QP. */
__cold void rxe_fail_at(struct rxe_requester *req, u32 psn, enum ib_wc_status status,
			struct rxe_facts *facts);

/* request.c. Sends what the window and the budget allow. The last batch stays open. */
void rxe_send_requests(struct rxe_requester *req);
/* Has the next packet sent be the one at @psn. */
void rxe_rewind(struct rxe_requester *req, u32 psn);

/* retry.c. Each may fail the QP. The peer has shown a loss, by a NAK or by a response at @psn. */
void rxe_retry_after_gap(struct rxe_requester *req);
void rxe_retry_after_stray(struct rxe_requester *req, u32 psn);
void rxe_retry_after_rnr(struct rxe_requester *req, u32 psn, u8 timer_code);
/* The engine had no room for some responses. */
void rxe_retry_dropped(struct rxe_requester *req);
void rxe_retry_if_timed_out(struct rxe_requester *req);

/* complete.c. Reads the inbox. */
void rxe_take_responses(struct rxe_requester *req);

/* lab.c, for a subject. Applies the rules to the next work. If it returns false, that may be gone. */
bool rxe_lab_may_start(struct rxe_requester *req, struct rxe_work *work);
/* The oldest work is about to complete with an injected error. No batch is open. */
void rxe_lab_provoke_peer(struct rxe_requester *req, const struct rxe_work *work);

/* strict.c, for a subject. If one of the first two returns false, the engine will run again. */
bool rxe_strict_may_start(struct rxe_requester *req, struct rxe_work *work);
/* Call it before each packet. */
bool rxe_strict_may_finish(struct rxe_requester *req, struct rxe_work *work);
void rxe_strict_forget(struct rxe_requester *req, struct rxe_work *work);
void rxe_strict_reset(struct rxe_requester *req);

#endif
