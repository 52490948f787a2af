/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The half of a QP that carries out a peer's requests, in order, and answers them. */
#ifndef RXE_RESPONDER_RESPONDER_H
#define RXE_RESPONDER_RESPONDER_H

#include "queue/connection.h"
#include "queue/cq.h"
#include "queue/recv.h"
#include "responder/replay.h"

/* A READ whose responses have not all left. */
struct rxe_reading {
	bool active;
	bool repeated;
	bool in_this_run;
	bool lacks_page;
	u8 refusals;
	u32 first_psn, psn, end;
	u32 last_behind;	/* the PSN of the latest request that found it unfinished */
	struct rxe_range range;	/* all of it */
};

/* The latest answer without a payload. */
struct rxe_answer {
	u64 original;
	u32 psn;
	u8 opcode, syndrome;
	bool in_this_run;
	u8 refusals;	/* in a row; while there are any, it is owed */
};

/* What the responder needs in order to offload its responses. See delivery.h. */
struct rxe_delivery {
	u8 timeout, retry_cnt;	/* this QP's own */
	u32 checkpoint;		/* the PSN of a request with a response */
	u32 requests;		/* how many such have come since, that one included */
};

/* Outside this folder, only the engine is used. */
struct rxe_responder {
	struct rxe_engine engine;
	struct rxe_connection *conn;
	struct rxe_recv_queue *queue;
	struct rxe_recv *recv;
	const struct ib_pd *recv_pd;	/* an SRQ has one of its own */
	struct rxe_cq *cq;
	u8 rnr_timer;
	struct rxe_replays replays;
	struct rxe_facts facts;	/* why the latest request has not been carried out */

	/* Requests that must wait for an earlier one, oldest first. */
	struct sk_buff_head held;

	struct_group(traffic,
		u32 held_bytes;
		u32 held_end;		/* the PSN after the latest that is held */
		u32 psn;		/* the one expected */
		u32 msn;
		bool stalled;		/* that request is the first held, and waits */
		bool ack_due;
		bool nak_sent;		/* for this PSN, so later ones are dropped quietly */
		u32 last_stray;
		u32 first_psn;
		u32 ordered_psn;	/* of the latest request that rxe-lab's rules have seen */

		/* The message in progress. */
		u8 kind;
		bool has_recv;
		u32 received;
		struct rxe_range write;	/* what is left of it */

		struct rxe_answer answer;
		struct rxe_reading reading;
		struct rxe_delivery delivery;
		bool established, last_wqe_reported;
		unsigned long failed_at;	/* in jiffies; 0 until it aborts its receives */
	);
};

/* -ENOMEM; it must be destroyed even so. */
int rxe_responder_init(struct rxe_responder *resp, struct rxe_connection *conn,
		       struct rxe_recv_queue *queue, struct rxe_cq *cq);

/* For a stopped engine, in a context that may sleep. Both discard its own receives silently. */
void rxe_responder_destroy(struct rxe_responder *resp);
void rxe_responder_reset(struct rxe_responder *resp);

/* For a stopped engine: takes the attributes in @mask. After -ENOMEM nothing has changed. */
int rxe_responder_configure(struct rxe_responder *resp, const struct ib_qp_attr *attr, int mask);

/* How many PSNs the response to a request packet takes. */
static inline u32 rxe_response_psns(const struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	if (pkt->is.kind != RXE_KIND_READ)
		return 1;
	return rxe_psn_count(pkt->length, resp->conn->mtu_shift);
}

/* It needs no lock, and may be out of date at once. */
u32 rxe_responder_next_psn(const struct rxe_responder *resp);

/* For a stopped engine, in a context that may sleep. The QP becomes a subject, or stops being one. */
int rxe_responder_enter_lab(struct rxe_responder *resp, struct rxe_subject *subject);
void rxe_responder_leave_lab(struct rxe_responder *resp);
/* For a subject, in its engine: places and completes at once what strict mode has held back. */
void rxe_responder_settle(struct rxe_responder *resp);
/* Before each run of its engine: does that, if it is due. */
void rxe_responder_place_late(struct rxe_responder *resp);

#endif
