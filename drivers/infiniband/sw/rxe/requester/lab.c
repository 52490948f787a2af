// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Faults at the requester. strict.c has the checks. */
#include "queue/lab.h"
#include "requester/internal.h"

/* The timer code of an RNR NAK that is only pretended: 1.28 ms. */
#define RNR_TIMER 14

/* What ends the connection must not take the requests before this one with it. */
static bool awaits_earlier(struct rxe_requester *req, struct rxe_work *work)
{
	if (work == rxe_oldest_work(req))
		return false;
	/* They need no ACK, and complete at the end of this run. */
	if (req->conn->service != RXE_RC || req->unacked == req->sent)
		req->engine.budget = 0;
	return true;
}

bool rxe_lab_may_start(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_side *side = &req->conn->subject->requester;
	struct rxe_orders *orders = &side->orders;
	bool loses_completion;

	if (!side->has_orders) {
		struct rxe_facts facts = {};

		if (side->subject->checks && !rxe_strict_may_start(req, work))
			return false;
		rxe_describe_work(req, work, &facts);
		rxe_side_take_orders(side, &facts);
	}
	if (rxe_lab_waits(&req->engine))
		return false;
	if ((orders->rnr_naks || orders->event || orders->silences) && awaits_earlier(req, work))
		return false;
	if (orders->rnr_naks) {
		orders->rnr_naks--;
		rxe_retry_after_rnr(req, work->psn, RNR_TIMER);
		return false;
	}
	side->has_orders = false;
	loses_completion = orders->event == RXE_FAULT_CQ_OVERFLOW;
	if (!rxe_lab_strike(req->conn, &req->engine, req->cq)) {
		if (loses_completion) {
			rxe_ring_consume(&req->queue->ring, 1);
			rxe_release_work(req, work);
		}
		return false;
	}
	if (orders->status) {
		rxe_fail_work(req, work, orders->status, RXE_FACTS(injected));
		return false;
	}
	if (orders->packet_fault && work->end != work->psn) {
		/* A READ's PSNs are those of its responses. */
		u32 packets = work->wr.kind == RXE_KIND_READ ? 1 : work->end - work->psn;

		rxe_sender_tamper_with(&req->engine.sender, orders->packet_fault,
				       work->psn + orders->packet % packets);
	}
	return true;
}

/*
 * A remote error also ends the peer's QP. So the peer gets a request in this one's place that any
 * device refuses, and that changes nothing: one with no key, or a message without a beginning.
 */
void rxe_lab_provoke_peer(struct rxe_requester *req, const struct rxe_work *work)
{
	struct rxe_sender *sender = &req->engine.sender;
	struct rxe_packet pkt = {
		.opcode = RXE_SEND_LAST,
		.ack_request = true,
		.qpn = req->conn->dest_qpn,
		.psn = work->psn,
		.va = RXE_INJECTED_ADDRESS,
		.length = RXE_ATOMIC_SIZE,
		.count = 1,
	};
	u8 *payload;

	if (work->status == IB_WC_REM_ACCESS_ERR && work->wr.kind == RXE_KIND_READ) {
		pkt.opcode = RXE_READ_REQUEST;
	} else if (work->status == IB_WC_REM_ACCESS_ERR && work->wr.kind == RXE_KIND_ATOMIC) {
		pkt.opcode = RXE_FETCH_ADD;
	} else if (work->status == IB_WC_REM_ACCESS_ERR) {
		pkt.opcode = RXE_WRITE_ONLY;
		pkt.payload_size = pkt.length;
	} else if (work->status != IB_WC_REM_INV_REQ_ERR && work->status != IB_WC_REM_OP_ERR) {
		return;
	}
	payload = rxe_sender_begin_alone(sender, &pkt);
	if (payload) {
		memset(payload, 0, pkt.payload_size);
		rxe_sender_commit(sender, &pkt);
		rxe_sender_finish(sender);
	}
	sender->refused = false;
}
