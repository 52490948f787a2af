// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Faults at the responder. strict.c has the checks. */
#include "queue/lab.h"
#include "responder/internal.h"

/* The peer hears of all earlier requests first, so that the fault hits only this one. */
static void answer_earlier(struct rxe_responder *resp)
{
	if (resp->ack_due)
		rxe_send_ack(resp, resp->psn - 1, RXE_ACK_NO_CREDITS);
}

static enum rxe_verdict injected(struct rxe_responder *resp, enum rxe_verdict verdict)
{
	return rxe_because(resp, verdict, RXE_FACTS(injected));
}

static enum rxe_verdict fail_as_ordered(struct rxe_responder *resp, enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_REM_ACCESS_ERR:
		return injected(resp, RXE_DENIED);
	case IB_WC_REM_INV_REQ_ERR:
		return injected(resp, RXE_INVALID);
	case IB_WC_REM_OP_ERR:
		return injected(resp, RXE_FAILED);
	default:
		if (!rxe_take_receive(resp))
			return rxe_because(resp, RXE_NO_RECEIVE, RXE_FACTS(no_receive));
		return injected(resp, status == IB_WC_LOC_LEN_ERR ? RXE_RECEIVE_TOO_SMALL :
								    RXE_RECEIVE_BAD_KEY);
	}
}

static enum rxe_verdict obey_orders(struct rxe_responder *resp, struct rxe_orders *orders)
{
	if (rxe_lab_waits(&resp->engine))
		return RXE_WAITING;
	if (orders->rnr_naks) {
		orders->rnr_naks--;
		return injected(resp, RXE_NO_RECEIVE);
	}
	if (orders->event || orders->silences)
		answer_earlier(resp);
	if (!rxe_lab_strike(resp->conn, &resp->engine, resp->cq) ||
	    rxe_subject_is_silent(resp->conn->subject))
		return RXE_IGNORED;
	return orders->status ? fail_as_ordered(resp, orders->status) : RXE_DONE;
}

/* RC's fault hits a response. UC and UD have none, so there the request itself is lost. */
static enum rxe_verdict order_packet_fault(struct rxe_responder *resp, const struct rxe_packet *pkt,
					   struct rxe_orders *orders)
{
	u32 packets = rxe_response_psns(resp, pkt);
	u8 fault = orders->packet_fault;

	orders->packet_fault = RXE_FAULT_NONE;
	if (resp->conn->service != RXE_RC) {
		if (fault == RXE_FAULT_CORRUPT)
			rxe_count(resp->conn->stats, bad_icrc);
		return RXE_IGNORED;
	}
	answer_earlier(resp);
	rxe_sender_tamper_with(&resp->engine.sender, fault, pkt->psn + orders->packet % packets);
	return RXE_DONE;
}

enum rxe_verdict rxe_lab_admit(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_side *side = &resp->conn->subject->responder;
	enum rxe_verdict verdict = RXE_DONE;

	/* A later ACK must not stand in for the one that a fault is waiting for. */
	if (side->tamper.fault)
		answer_earlier(resp);
	if (side->subject->checks)
		verdict = rxe_strict_admit(resp, pkt);
	if (verdict == RXE_DONE && pkt->is.traits & RXE_FIRST) {
		/* A request may come here several times, and is counted once. */
		if (!side->has_orders || resp->ordered_psn != pkt->psn) {
			struct rxe_facts facts = {};

			rxe_describe_request(resp, pkt, &facts);
			rxe_side_take_orders(side, &facts);
			resp->ordered_psn = pkt->psn;
		}
		verdict = obey_orders(resp, &side->orders);
		/* The datagrams of different senders may have the same PSN. */
		if (resp->conn->service != RXE_RC && verdict != RXE_WAITING)
			side->has_orders = false;
	}
	if (verdict == RXE_DONE && pkt->is.traits & RXE_LAST && side->orders.packet_fault)
		verdict = order_packet_fault(resp, pkt, &side->orders);
	return verdict;
}

bool rxe_lab_holds(struct rxe_responder *resp)
{
	return rxe_lab_waits(&resp->engine) || (resp->conn->subject->checks && rxe_strict_holds(resp));
}
