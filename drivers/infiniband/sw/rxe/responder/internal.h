/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What this folder's files call in each other. Only the engine's owner may. */
#ifndef RXE_RESPONDER_INTERNAL_H
#define RXE_RESPONDER_INTERNAL_H

#include "responder/responder.h"
#include "wire/psn.h"

/* How many small responses a batch has room for, after its first. */
#define RXE_RESPONSE_FOLLOWERS 15

enum rxe_verdict {
	RXE_DONE,
	RXE_IGNORED,
	RXE_WAITING,		/* for the engine's job; the packet will come again */
	RXE_NO_RECEIVE,
	RXE_INVALID,
	RXE_DENIED,
	RXE_FAILED,
	RXE_RECEIVE_TOO_SMALL,	/* from here on, UC and UD do not just drop the message */
	RXE_RECEIVE_BAD_KEY,
	RXE_RECEIVE_MALFORMED,
	RXE_CQ_FULL,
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

static inline bool rxe_is_receiving(const struct rxe_responder *resp)
{
	enum ib_qp_state state = READ_ONCE(resp->conn->state);

	return state >= IB_QPS_RTR && state != IB_QPS_ERR;
}

/* The netdev has refused something once more. The wait grows by a tick each time. */
static inline void rxe_offer_again(struct rxe_responder *resp, u8 *refusals)
{
	*refusals += *refusals < U8_MAX;
	rxe_engine_wake_at(&resp->engine, jiffies + *refusals);
}

/* respond.c: reads the inbox, and answers. */
void rxe_take_requests(struct rxe_responder *resp);

/* answer.c: an answer without payload, which acknowledges all before it. */
void rxe_respond(struct rxe_responder *resp, u8 opcode, u32 psn, u8 syndrome, u64 original);
void rxe_send_ack(struct rxe_responder *resp, u32 psn, u8 syndrome);
void rxe_send_rnr(struct rxe_responder *resp, u32 psn);
/* The NAK that @verdict calls for. Failing a request also ends the QP, and tells its owner. */
void rxe_send_nak(struct rxe_responder *resp, u32 psn, enum rxe_verdict verdict);
void rxe_fail_request(struct rxe_responder *resp, u32 psn, enum rxe_verdict verdict);
void rxe_fail_receive(struct rxe_responder *resp, enum ib_wc_status status);
void rxe_finish_refused_answers(struct rxe_responder *resp);

/* At the end of each run, with no batch open. It clears the sender's refusal. */
static inline void rxe_finish_answers(struct rxe_responder *resp)
{
	if (unlikely(resp->engine.sender.refused || resp->answer.refusals))
		rxe_finish_refused_answers(resp);
	resp->answer.in_this_run = false;
}

/* Each carries out the expected request. Unless it is done, it may be repeated. */
enum rxe_verdict rxe_execute_send(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_write(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_atomic(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_read(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_flush(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_atomic_write(struct rxe_responder *resp, const struct rxe_packet *pkt);
enum rxe_verdict rxe_execute_datagram(struct rxe_responder *resp, const struct rxe_packet *pkt,
				      const struct sk_buff *skb);

/* Each answers a duplicate. Its PSN has been widened. */
void rxe_replay_atomic(struct rxe_responder *resp, const struct rxe_packet *pkt);
void rxe_replay_read(struct rxe_responder *resp, const struct rxe_packet *pkt);
void rxe_replay_done(struct rxe_responder *resp, const struct rxe_packet *pkt);

/* read.c: sends some responses. The READ stays active if more are to come. */
enum rxe_verdict rxe_continue_read(struct rxe_responder *resp);
/* At the end of a run that did so: sees to it that the rest follows. */
void rxe_schedule_read(struct rxe_responder *resp);
/* With no batch open: a response has exceeded the link's MTU, so its READ can never finish. */
void rxe_fail_long_response(struct rxe_responder *resp);
/* A request at @psn finds the responder busy. Returns whether a repeated READ made way. */
bool rxe_give_up_stale_read(struct rxe_responder *resp, u32 psn);

/* execute.c: copies into the message's receive, which is taken first if need be. */
enum rxe_verdict rxe_receive_into(struct rxe_responder *resp, u32 offset,
				  struct rxe_payloads from, u32 size);
/* @pkt is the message's last packet, or NULL if the receive has failed. Done, or RXE_CQ_FULL. */
enum rxe_verdict rxe_complete_receive(struct rxe_responder *resp, struct ib_wc *wc,
				      const struct rxe_packet *pkt);
/* What an error of mem/access.h means. If it asks for a fault, this starts one. */
enum rxe_verdict rxe_access_verdict(struct rxe_responder *resp, int err);

#endif
