// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The order of requests, and what each verdict leads to. */
#include "transport/qp.h"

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
};

void rxe_respond(struct rxe_qp *qp, u8 opcode, u32 psn, u8 syndrome, u64 original)
{
	struct rxe_responder *resp = &qp->responder;
	struct rxe_sender *sender = &resp->engine.sender;
	struct rxe_packet pkt;
	int followers = -1;

	pkt.opcode = opcode;
	pkt.solicited = false;
	pkt.ack_request = false;
	pkt.qpn = qp->dest_qpn;
	pkt.psn = psn;
	pkt.syndrome = syndrome;
	pkt.msn = resp->msn;
	pkt.original = original;
	pkt.payload_size = 0;
	pkt.count = 1;

	/* A replay goes alone, like any retransmission. */
	if (psn == resp->psn)
		followers = RXE_RESPONSE_FOLLOWERS;
	if (rxe_sender_begin(sender, &pkt, followers))
		rxe_sender_commit(sender, &pkt);
	rxe_note_answer(resp, psn);
}

static void acknowledge(struct rxe_qp *qp, u32 psn, u8 syndrome)
{
	rxe_respond(qp, RXE_ACKNOWLEDGE, psn, syndrome, 0);
}

static void send_rnr(struct rxe_qp *qp, u32 psn)
{
	rxe_qp_count(qp, send_rnr_err);
	acknowledge(qp, psn, RXE_SYNDROME_RNR | qp->responder.rnr_timer);
	qp->responder.nak_sent = true;
	qp->responder.last_stray = psn;
}

static void fail_receive(struct rxe_qp *qp, enum ib_wc_status status)
{
	struct ib_wc wc = { .status = status, .opcode = IB_WC_RECV };

	rxe_complete_receive(qp, &wc, NULL);
}

static void fail(struct rxe_qp *qp, u32 psn, enum rxe_verdict verdict)
{
	if (qp->service == RXE_RC)
		acknowledge(qp, psn, failures[verdict].syndrome);
	/* Anyone can send a datagram, so none may end a QP. */
	if (qp->service != RXE_UD)
		rxe_qp_fail(qp);
	if (qp->responder.has_recv)
		fail_receive(qp, failures[verdict].status);
	else
		rxe_qp_report(qp, failures[verdict].event);
}

static bool is_well_formed(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	u16 traits = pkt->is.traits;

	if (qp->responder.kind != (traits & RXE_FIRST ? RXE_KIND_NONE : pkt->is.kind))
		return false;
	if (!(traits & RXE_PAYLOAD))
		return !pkt->payload_size;
	if (!(traits & RXE_LAST))
		return pkt->payload_size == rxe_qp_mtu(qp);
	return pkt->payload_size <= rxe_qp_mtu(qp) && (pkt->payload_size || traits & RXE_FIRST);
}

static enum rxe_verdict dispatch(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	if (!is_well_formed(qp, pkt))
		return RXE_INVALID;
	switch (pkt->is.kind) {
	case RXE_KIND_SEND:
		return rxe_execute_send(qp, pkt);
	case RXE_KIND_WRITE:
		return rxe_execute_write(qp, pkt);
	case RXE_KIND_READ:
		return rxe_execute_read(qp, pkt);
	case RXE_KIND_ATOMIC:
		return rxe_execute_atomic(qp, pkt);
	case RXE_KIND_FLUSH:
		return rxe_execute_flush(qp, pkt);
	case RXE_KIND_ATOMIC_WRITE:
		return rxe_execute_atomic_write(qp, pkt);
	default:
		return RXE_INVALID;
	}
}

static enum rxe_verdict execute(struct rxe_qp *qp, struct rxe_packet *pkt, struct sk_buff *skb)
{
	struct rxe_responder *resp = &qp->responder;
	enum rxe_verdict verdict;

	rxe_engine_peek_train(&resp->engine, skb, pkt, U32_MAX);
	verdict = dispatch(qp, pkt);
	if (verdict != RXE_DONE)
		return verdict;
	resp->psn = pkt->is.kind == RXE_KIND_READ ? resp->reading.end : resp->psn + pkt->count;
	resp->kind = pkt->is.traits & RXE_LAST ? RXE_KIND_NONE : pkt->is.kind;
	resp->nak_sent = false;
	if (pkt->ack_request && qp->service == RXE_RC && !rxe_kind_takes_credit(pkt->is.kind)) {
		if (resp->ack_due)
			rxe_qp_count(qp, ack_deferred);
		resp->ack_due = true;
	}
	return RXE_DONE;
}

static void on_duplicate(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	rxe_qp_count(qp, duplicate_request);
	switch (pkt->is.kind) {
	case RXE_KIND_SEND:
	case RXE_KIND_WRITE:
		qp->responder.ack_due |= pkt->ack_request || pkt->is.traits & RXE_LAST;
		break;
	case RXE_KIND_READ:
		rxe_replay_read(qp, pkt);
		break;
	case RXE_KIND_ATOMIC:
		rxe_replay_atomic(qp, pkt);
		break;
	case RXE_KIND_FLUSH:
	case RXE_KIND_ATOMIC_WRITE:
		rxe_replay_flush(qp, pkt);
		break;
	}
}

/* One NAK for a gap; and another if PSNs fall, since a retry has met it again. */
static void on_gap(struct rxe_qp *qp, u32 psn)
{
	struct rxe_responder *resp = &qp->responder;

	rxe_qp_count(qp, out_of_seq_request);
	if (!resp->nak_sent || rxe_psn_before(psn, resp->last_stray))
		acknowledge(qp, resp->psn, RXE_NAK_SEQUENCE);
	resp->nak_sent = true;
	resp->last_stray = psn;
}

static bool is_busy(const struct rxe_responder *resp)
{
	return resp->stalled || resp->reading.active;
}

/* Sets the rest of a burst aside, from @psn on. Without room it is lost, and asked for again. */
static void hold(struct rxe_qp *qp, struct sk_buff *skb, u32 psn)
{
	struct rxe_responder *resp = &qp->responder;
	u32 end = psn + rxe_burst_packets_left(skb);

	skb = rxe_engine_set_aside(&resp->engine, skb);
	if (skb && resp->held_bytes < RXE_INBOX_LIMIT) {
		if (!resp->held_bytes || rxe_psn_before(resp->held_end, end))
			resp->held_end = end;
		resp->held_bytes += skb->truesize;
		__skb_queue_tail(&resp->held, skb);
		return;
	}
	if (skb)
		rxe_qp_count(qp, backlog_drops);
	kfree_skb(skb);
	if (!resp->dropped || rxe_psn_before(resp->dropped_end, end))
		resp->dropped_end = end;
	resp->dropped = true;
}

/* A job can outlast many time-outs, and each brings the same requests again. */
static bool is_held_already(struct rxe_responder *resp, u32 psn)
{
	return resp->held_bytes && rxe_job_is_running(&resp->engine.job) &&
	       !rxe_psn_before(psn, resp->psn) && rxe_psn_before(psn, resp->held_end);
}

/* Returns whether the packet is used up; if not, it has been held or will be read again. */
static bool take_while_busy(struct rxe_qp *qp, const struct rxe_packet *pkt, struct sk_buff *skb)
{
	struct rxe_responder *resp = &qp->responder;

	if (rxe_give_up_stale_read(qp, pkt->psn))
		return false;
	if (pkt->psn == rxe_barrier_psn(resp) && rxe_job_is_running(&resp->engine.job)) {
		/* It is still at work. The requester waits, and spends no retry. */
		send_rnr(qp, pkt->psn);
	} else if (!is_held_already(resp, pkt->psn)) {
		hold(qp, skb, pkt->psn);
		return false;
	}
	rxe_qp_count(qp, duplicate_request);
	return true;
}

/* All that was held has run. A requester without a time-out would never repeat the rest. */
static void ask_for_dropped(struct rxe_qp *qp)
{
	struct rxe_responder *resp = &qp->responder;

	resp->dropped = false;
	if (rxe_psn_before(resp->psn, resp->dropped_end)) {
		acknowledge(qp, resp->psn, RXE_NAK_SEQUENCE);
		resp->nak_sent = true;
		resp->last_stray = resp->psn;
	}
}

/* Returns whether the packet is used up; if not, it will be read again. */
static bool take_reliable(struct rxe_qp *qp, struct rxe_packet *pkt, struct sk_buff *skb)
{
	struct rxe_responder *resp = &qp->responder;
	enum rxe_verdict verdict;

	pkt->psn = rxe_psn_widen(pkt->psn, resp->psn);
	if (unlikely(is_busy(resp)) && !rxe_psn_before(pkt->psn, rxe_barrier_psn(resp)))
		return take_while_busy(qp, pkt, skb);
	if (unlikely(pkt->psn != resp->psn)) {
		if (rxe_psn_before(pkt->psn, resp->psn))
			on_duplicate(qp, pkt);
		else
			on_gap(qp, pkt->psn);
		return true;
	}

	verdict = execute(qp, pkt, skb);
	if (likely(verdict == RXE_DONE))
		return true;
	if (verdict == RXE_WAITING) {
		resp->stalled = true;
		hold(qp, skb, pkt->psn);
		return false;
	}
	if (verdict == RXE_NO_RECEIVE)
		send_rnr(qp, pkt->psn);
	else
		fail(qp, pkt->psn, verdict);
	return true;
}

/* Nothing is sent again, so a damaged message is dropped. Its receive serves the next. */
static enum rxe_verdict take_unreliable(struct rxe_qp *qp, struct rxe_packet *pkt,
					struct sk_buff *skb)
{
	struct rxe_responder *resp = &qp->responder;
	enum rxe_verdict verdict = RXE_IGNORED;

	if (qp->service == RXE_UD) {
		verdict = rxe_execute_datagram(qp, pkt, skb);
	} else if (pkt->is.traits & RXE_FIRST) {
		resp->kind = RXE_KIND_NONE;
		resp->psn = pkt->psn;
		verdict = execute(qp, pkt, skb);
	} else if (pkt->psn == (resp->psn & RXE_24_BITS)) {
		verdict = execute(qp, pkt, skb);
	}

	if (verdict != RXE_DONE && verdict != RXE_WAITING)
		resp->kind = RXE_KIND_NONE;
	if (verdict >= RXE_RECEIVE_TOO_SMALL)
		fail(qp, pkt->psn, verdict);
	return verdict;
}

static bool is_receiving(const struct rxe_qp *qp)
{
	enum ib_qp_state state = READ_ONCE(qp->state);

	return state >= IB_QPS_RTR && state != IB_QPS_ERR;
}

/* Goes on with what was left unfinished, and then with the requests behind it. */
static void resume(struct rxe_qp *qp)
{
	struct rxe_responder *resp = &qp->responder;

	if (resp->reading.active) {
		enum rxe_verdict verdict = rxe_continue_read(qp);

		/* A stale duplicate may name a key that is rightly gone. */
		if (verdict != RXE_DONE && resp->reading.repeated)
			acknowledge(qp, resp->reading.psn, failures[verdict].syndrome);
		else if (verdict != RXE_DONE)
			fail(qp, resp->reading.psn, verdict);
	}
	if (resp->stalled && !rxe_job_is_running(&resp->engine.job))
		resp->stalled = false;
	if (!is_busy(resp) && resp->held_bytes) {
		skb_queue_splice_init(&resp->held, &resp->engine.bursts);
		resp->held_bytes = 0;
	}
}

static void take_requests(struct rxe_qp *qp)
{
	struct rxe_responder *resp = &qp->responder;
	struct rxe_engine *engine = &resp->engine;
	struct rxe_packet pkt;
	struct sk_buff *skb;

	for (;;) {
		if (unlikely(is_busy(resp) || resp->held_bytes))
			resume(qp);
		skb = is_receiving(qp) ? rxe_engine_peek(engine, &pkt) : NULL;
		if (!skb)
			return;
		if (unlikely(qp->state == IB_QPS_RTR && !resp->established) && qp->service != RXE_UD) {
			resp->established = true;
			rxe_qp_report(qp, IB_EVENT_COMM_EST);
		}

		if (unlikely((pkt.opcode & RXE_SERVICE_MASK) != qp->service ||
			     rxe_kind_is_response(pkt.is.kind)))
			rxe_qp_count(qp, bad_packet);
		else if (qp->service == RXE_RC && !take_reliable(qp, &pkt, skb))
			continue;
		else if (qp->service != RXE_RC && take_unreliable(qp, &pkt, skb) == RXE_WAITING)
			break;
		rxe_engine_consume(engine, skb, pkt.count);
	}
	rxe_engine_put_back(engine, skb);
}

static void flush_receives(struct rxe_qp *qp)
{
	struct rxe_responder *resp = &qp->responder;

	WRITE_ONCE(resp->engine.job.cancelled, true);
	__skb_queue_purge(&resp->held);
	if (resp->has_recv)
		fail_receive(qp, IB_WC_WR_FLUSH_ERR);
	if (!resp->queue->srq) {
		while (resp->engine.budget-- > 0 && rxe_recv_take(resp->queue, resp->recv))
			fail_receive(qp, IB_WC_WR_FLUSH_ERR);
	} else if (!resp->last_wqe_reported) {
		resp->last_wqe_reported = true;
		rxe_qp_report(qp, IB_EVENT_QP_LAST_WQE_REACHED);
	}
}

void rxe_responder_run(struct rxe_engine *engine)
{
	struct rxe_qp *qp = container_of(engine, struct rxe_qp, responder.engine);
	struct rxe_responder *resp = &qp->responder;

	if (unlikely(!is_receiving(qp))) {
		rxe_engine_drop_packets(engine);
		if (READ_ONCE(qp->state) == IB_QPS_ERR)
			flush_receives(qp);
		return;
	}
	take_requests(qp);
	if (unlikely(resp->dropped) && !is_busy(resp) && engine->budget > 0 && is_receiving(qp))
		ask_for_dropped(qp);
	/* One ACK serves the whole run, and never passes an unfinished request. */
	if (resp->ack_due)
		acknowledge(qp, rxe_barrier_psn(resp) - 1, RXE_ACK_NO_CREDITS);
	rxe_sender_flush(&engine->sender);
	if (resp->reading.in_this_run)
		rxe_schedule_read(qp);
	engine->sender.refused = false;
	resp->recv_mem.cached = NULL;
}

void rxe_responder_reset(struct rxe_responder *resp)
{
	struct rxe_recv_queue *queue = resp->queue;

	__skb_queue_purge(&resp->held);
	memset(&resp->traffic, 0, sizeof(resp->traffic));
	kfree(resp->replays);
	resp->replays = NULL;
	resp->depth = 0;
	if (!queue->srq)
		rxe_ring_consume(&queue->ring, rxe_ring_filled(&queue->ring));
}
