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
	RXE_WAITING,		/* for the engine's job, or rxe-lab; the packet will come again */
	RXE_NO_RECEIVE,
	RXE_INVALID,
	RXE_DENIED,
	RXE_FAILED,
	RXE_RECEIVE_TOO_SMALL,	/* from here on, UC and UD do not just drop the message */
	RXE_RECEIVE_BAD_KEY,
	RXE_RECEIVE_MALFORMED,
	RXE_CQ_FULL,
};

/* Each verdict from RXE_NO_RECEIVE on has a cause, which waits in the responder's facts. */
static inline enum rxe_verdict rxe_because(struct rxe_responder *resp, enum rxe_verdict verdict,
					   const struct rxe_facts *facts)
{
	resp->facts = *facts;
	return verdict;
}

/* The same, kept out of the way of the path on which all goes well. */
__cold enum rxe_verdict rxe_verdict_for(struct rxe_responder *resp, enum rxe_verdict verdict,
					enum rxe_cause cause, u64 first, u64 second);
/* RXE_INVALID, because the QP has no responder resources or not these @rights; or else for @pkt. */
__cold enum rxe_verdict rxe_invalid(struct rxe_responder *resp, const struct rxe_packet *pkt,
				    u32 rights);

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
/* The same without a NAK. */
void rxe_end_by_verdict(struct rxe_responder *resp, enum rxe_verdict verdict);
void rxe_fail_receive(struct rxe_responder *resp, enum ib_wc_status status, u16 cause);
void rxe_finish_refused_answers(struct rxe_responder *resp);

/* report.c. Adds to @facts what the request is that @pkt begins or continues. */
void rxe_describe_request(const struct rxe_responder *resp, const struct rxe_packet *pkt,
			  struct rxe_facts *facts);
/* Reports the responder's facts. Without @pkt they are of the READ under way, or of no packet. */
__cold void rxe_report_verdict(struct rxe_responder *resp, const struct rxe_packet *pkt,
			       enum rxe_verdict verdict);
/* @pkt has another PSN than the one expected, or is a duplicate that cannot be answered. */
__cold void rxe_report_psn(struct rxe_responder *resp, const struct rxe_packet *pkt,
			   enum rxe_outcome outcome, enum rxe_cause cause);
/* The status of a receive that is in use when @verdict comes. */
enum ib_wc_status rxe_receive_status(enum rxe_verdict verdict);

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
/* The last step of that, for a completion that is filled in. */
enum rxe_verdict rxe_push_receive(struct rxe_responder *resp, const struct ib_wc *wc,
				  bool solicited);
/* What an error of mem/access.h means. If it asks for a fault, this starts one. */
enum rxe_verdict rxe_access_verdict(struct rxe_responder *resp, int err);

static inline bool rxe_take_receive(struct rxe_responder *resp)
{
	if (!resp->has_recv)
		resp->has_recv = rxe_recv_take(resp->queue, resp->recv);
	return resp->has_recv;
}

/* lab.c, for a subject. Applies the rules to a packet in sequence, which goes on if that is done. */
enum rxe_verdict rxe_lab_admit(struct rxe_responder *resp, const struct rxe_packet *pkt);
/* Whether the request that the lab has made wait has to go on waiting. */
bool rxe_lab_holds(struct rxe_responder *resp);

/* strict.c, for a subject with checks. The first two are the checks' share of those. */
enum rxe_verdict rxe_strict_admit(struct rxe_responder *resp, const struct rxe_packet *pkt);
bool rxe_strict_holds(struct rxe_responder *resp);
/* In place of rxe_mem_scatter(), for one packet. */
int rxe_strict_receive(struct rxe_responder *resp, u32 offset, const void *bytes, u32 size);
/* Returns true if it has taken the completion over. */
bool rxe_strict_complete_later(struct rxe_responder *resp, const struct ib_wc *wc, bool solicited);
/* In place of rxe_mem_store(), for a WRITE that is reordered. -EBUSY while that has to wait. */
int rxe_strict_write(struct rxe_responder *resp, const struct rxe_packet *pkt);
/* These two serve any subject. The second forgets what has been held back. */
bool rxe_strict_reorders(const struct rxe_responder *resp);
void rxe_strict_abandon(struct rxe_responder *resp);

#endif
