// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Answers without a payload, and what each verdict leads to. */
#include "responder/internal.h"

static const struct {
	u8 syndrome;
	enum ib_wc_status status;	/* for a receive that is in use */
	enum ib_event_type event;	/* if none is */
} failures[] = {
	[RXE_INVALID] = { RXE_NAK_INVALID_REQUEST, IB_WC_REM_INV_REQ_ERR, IB_EVENT_QP_REQ_ERR },
	[RXE_DENIED] = { RXE_NAK_ACCESS, IB_WC_LOC_ACCESS_ERR, IB_EVENT_QP_ACCESS_ERR },
	[RXE_FAILED] = { RXE_NAK_OPERATION, IB_WC_GENERAL_ERR, IB_EVENT_QP_FATAL },
	[RXE_RECEIVE_TOO_SMALL] = { RXE_NAK_INVALID_REQUEST, IB_WC_LOC_LEN_ERR },
	[RXE_RECEIVE_BAD_KEY] = { RXE_NAK_OPERATION, IB_WC_LOC_PROT_ERR },
	[RXE_RECEIVE_MALFORMED] = { RXE_NAK_OPERATION, IB_WC_LOC_QP_OP_ERR },
	[RXE_CQ_FULL] = { RXE_NAK_OPERATION, .event = IB_EVENT_QP_FATAL },
};

void rxe_respond(struct rxe_responder *resp, u8 opcode, u32 psn, u8 syndrome, u64 original)
{
	struct rxe_sender *sender = &resp->engine.sender;
	struct rxe_packet pkt;

	pkt.opcode = opcode;
	pkt.solicited = false;
	pkt.ack_request = false;
	pkt.qpn = resp->conn->dest_qpn;
	pkt.psn = psn;
	pkt.syndrome = syndrome;
	pkt.msn = resp->msn;
	pkt.original = original;
	pkt.payload_size = 0;
	pkt.count = 1;

	/* A replay goes alone, like any retransmission. */
	if (psn == resp->psn ? rxe_sender_begin(sender, &pkt, RXE_RESPONSE_FOLLOWERS) :
			       rxe_sender_begin_alone(sender, &pkt))
		rxe_sender_commit(sender, &pkt);
	rxe_note_answer(resp, psn);
	resp->answer = (struct rxe_answer){ original, psn, opcode, syndrome, true,
					    resp->answer.refusals };
}

/*
 * A full netdev is no loss: the latest answer is offered again. It shows the
 * requester any earlier one that is missing.
 */
void rxe_finish_refused_answers(struct rxe_responder *resp)
{
	struct rxe_answer *answer = &resp->answer;
	struct rxe_sender *sender = &resp->engine.sender;
	/* A NAK is stale once its request has run. */
	bool stands = (answer->syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_ACK ||
		      !rxe_psn_before(answer->psn, rxe_barrier_psn(resp));

	if (answer->refusals && !answer->in_this_run && stands) {
		rxe_respond(resp, answer->opcode, answer->psn, answer->syndrome, answer->original);
		rxe_sender_finish(sender);
	}
	if (sender->refused && answer->in_this_run)
		rxe_offer_again(resp, &answer->refusals);
	else
		answer->refusals = 0;
	sender->refused = false;
}

void rxe_send_ack(struct rxe_responder *resp, u32 psn, u8 syndrome)
{
	rxe_respond(resp, RXE_ACKNOWLEDGE, psn, syndrome, 0);
}

void rxe_send_rnr(struct rxe_responder *resp, u32 psn)
{
	rxe_count(resp->conn->stats, send_rnr_err);
	rxe_send_ack(resp, psn, RXE_SYNDROME_RNR | resp->rnr_timer);
	resp->nak_sent = true;
	resp->last_stray = psn;
}

void rxe_send_nak(struct rxe_responder *resp, u32 psn, enum rxe_verdict verdict)
{
	rxe_send_ack(resp, psn, failures[verdict].syndrome);
}

enum ib_wc_status rxe_receive_status(enum rxe_verdict verdict)
{
	return failures[verdict].status;
}

void rxe_fail_receive(struct rxe_responder *resp, enum ib_wc_status status, u16 cause)
{
	struct ib_wc wc = { .status = status, .opcode = IB_WC_RECV, .vendor_err = cause };

	if (rxe_subject_of(resp->conn))
		rxe_strict_abandon(resp);
	rxe_complete_receive(resp, &wc, NULL);
}

void rxe_fail_request(struct rxe_responder *resp, u32 psn, enum rxe_verdict verdict)
{
	/* A failed QP repeats nothing, so its last answers must not be lost with their batch. */
	resp->engine.sender.offload.allowed = false;
	if (resp->conn->service == RXE_RC)
		rxe_send_nak(resp, psn, verdict);
	rxe_end_by_verdict(resp, verdict);
}

void rxe_end_by_verdict(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	/* Anyone can send a datagram, so only its owner's full CQ may end a UD QP. */
	if (resp->conn->service != RXE_UD || verdict == RXE_CQ_FULL)
		rxe_connection_fail(resp->conn, resp->facts.cause);
	if (resp->has_recv)
		rxe_fail_receive(resp, failures[verdict].status, resp->facts.cause);
	else
		rxe_connection_report(resp->conn, failures[verdict].event);
}
