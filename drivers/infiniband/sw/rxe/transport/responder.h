/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The respond engine. respond.c keeps requests in sequence and acts on verdicts;
 * execute.c, read.c, flush.c and datagram.c carry requests out and give them.
 */
#ifndef RXE_TRANSPORT_RESPONDER_H
#define RXE_TRANSPORT_RESPONDER_H

#include "transport/engine.h"
#include "transport/recv.h"
#include "wire/psn.h"

/* How many small responses a batch has room for, after its first. */
#define RXE_RESPONSE_FOLLOWERS 15

struct rxe_qp;

enum rxe_verdict {
	RXE_DONE,
	RXE_IGNORED,
	RXE_WAITING,		/* for the engine's job; the packet will come again */
	RXE_NO_RECEIVE,
	RXE_INVALID,
	RXE_DENIED,
	RXE_FAILED,
	RXE_RECEIVE_TOO_SMALL,
	RXE_RECEIVE_BAD_KEY,
	RXE_RECEIVE_MALFORMED,
};

/* What an atomic returned, in case it is asked again. */
struct rxe_replay {
	u64 original;
	u32 psn;
	bool valid;
};

/* The PSNs from the first to the latest request of some kind that has finished. */
struct rxe_history {
	u32 from, to;
};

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

struct rxe_responder {
	struct rxe_engine engine;
	struct rxe_recv_queue *queue;
	struct rxe_recv *recv;
	struct rxe_accessor recv_mem;	/* an SRQ has a PD of its own */
	struct rxe_cq *cq;
	u8 rnr_timer;
	u8 depth;
	struct rxe_replay *replays;	/* as many as the depth */

	/* Requests that must wait for an earlier one, oldest first. */
	struct sk_buff_head held;

	struct_group(traffic,
		u32 held_bytes;
		u32 held_end;		/* the PSN after the latest that is held */
		bool dropped;		/* there was no room to hold a request before dropped_end */
		u32 dropped_end;
		u32 psn;		/* the one expected */
		u32 msn;
		bool stalled;		/* that request is the first held, and has a job */
		bool ack_due;
		bool nak_sent;		/* for this PSN, so later ones are dropped quietly */
		u32 last_stray;

		/* The message in progress. */
		u8 kind;
		bool has_recv;
		u32 received;
		struct rxe_range write;	/* what is left of it */

		struct rxe_reading reading;
		struct rxe_history flushes, atomic_writes;
		u8 next_replay;
		bool established, last_wqe_reported;
	);
};

/* The first PSN that may not be answered yet. */
static inline u32 rxe_barrier_psn(const struct rxe_responder *resp)
{
	return resp->reading.active ? resp->reading.psn : resp->psn;
}

/* An answer acknowledges all before it, so one for the latest request saves an ACK. */
static inline void rxe_note_answer(struct rxe_responder *resp, u32 psn)
{
	if (!rxe_psn_before(psn, resp->psn - 1))
		resp->ack_due = false;
}

void rxe_responder_run(struct rxe_engine *engine);
void rxe_responder_reset(struct rxe_responder *resp);

/* respond.c: an answer without payload, which acknowledges all before it. */
void rxe_respond(struct rxe_qp *qp, u8 opcode, u32 psn, u8 syndrome, u64 original);

/* Each carries out the expected request. Unless it is done, it may be repeated. */
enum rxe_verdict rxe_execute_send(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_write(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_atomic(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_read(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_flush(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_atomic_write(struct rxe_qp *qp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_datagram(struct rxe_qp *qp, const struct rxe_packet *pkt,
				      const struct sk_buff *skb);

/* Each answers a duplicate. Its PSN has been widened. */
void rxe_replay_atomic(struct rxe_qp *qp, const struct rxe_packet *pkt);
void rxe_replay_read(struct rxe_qp *qp, const struct rxe_packet *pkt);
void rxe_replay_flush(struct rxe_qp *qp, const struct rxe_packet *pkt);

/* read.c: sends some responses. The READ stays active if more are to come. */
enum rxe_verdict rxe_continue_read(struct rxe_qp *qp);
/* At the end of a run that did so: sees to it that the rest follows. */
void rxe_schedule_read(struct rxe_qp *qp);
/* A request at @psn finds the responder busy. Returns whether a repeated READ made way. */
bool rxe_give_up_stale_read(struct rxe_qp *qp, u32 psn);

/* execute.c */
enum rxe_verdict rxe_receive_into(struct rxe_qp *qp, u32 offset, struct rxe_payloads from, u32 size);
void rxe_complete_receive(struct rxe_qp *qp, struct ib_wc *wc, const struct rxe_packet *pkt);
enum rxe_verdict rxe_access_verdict(struct rxe_qp *qp, int err);

#endif
