// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The order of requests: which runs, which waits, and which is a duplicate. */
#include "responder/delivery.h"
#include "responder/internal.h"

/* A SEND or a WRITE needs no record: the next ACK covers its duplicate. */
static void replay_by_ack(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	resp->ack_due |= pkt->ack_request || pkt->is.traits & RXE_LAST;
}

/* One row for each kind of request. Responses never get this far. */
static const struct {
	enum rxe_verdict (*execute)(struct rxe_responder *resp, const struct rxe_packet *pkt);
	void (*replay)(struct rxe_responder *resp, const struct rxe_packet *pkt);
	enum rxe_watched_operation watched_as;
} kinds[RXE_KIND_ACK] = {
	[RXE_KIND_SEND] = { rxe_execute_send, replay_by_ack, RXE_WATCHED_SEND },
	[RXE_KIND_WRITE] = { rxe_execute_write, replay_by_ack, RXE_WATCHED_WRITE },
	[RXE_KIND_READ] = { rxe_execute_read, rxe_replay_read, RXE_WATCHED_READ },
	[RXE_KIND_ATOMIC] = { rxe_execute_atomic, rxe_replay_atomic, RXE_WATCHED_ATOMIC },
	[RXE_KIND_FLUSH] = { rxe_execute_flush, rxe_replay_done, RXE_WATCHED_FLUSH },
	[RXE_KIND_ATOMIC_WRITE] = { rxe_execute_atomic_write, rxe_replay_done,
				    RXE_WATCHED_ATOMIC_WRITE },
};

static bool is_well_formed(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u16 traits = pkt->is.traits;

	if (resp->kind != (traits & RXE_FIRST ? RXE_KIND_NONE : pkt->is.kind))
		return false;
	if (!(traits & RXE_PAYLOAD))
		return !pkt->payload_size;
	if (!(traits & RXE_LAST))
		return pkt->payload_size == resp->conn->mtu;
	return pkt->payload_size <= resp->conn->mtu && (pkt->payload_size || traits & RXE_FIRST);
}

static __cold enum rxe_verdict refuse_form(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	/* A late message has been acknowledged, and must not fail along with this one. */
	if (rxe_subject_of(resp->conn))
		rxe_responder_settle(resp);
	if (pkt->is.traits & RXE_PAYLOAD && pkt->payload_size &&
	    resp->kind == (pkt->is.traits & RXE_FIRST ? RXE_KIND_NONE : pkt->is.kind))
		return rxe_verdict_for(resp, RXE_INVALID, RXE_CAUSE_mtu_mismatch, pkt->payload_size,
				       resp->conn->mtu);
	return rxe_invalid(resp, pkt, 0);
}

/* A cut can come before a message, or between its end and its answer. */
static noinline enum rxe_verdict execute_in_lab(struct rxe_responder *resp,
						const struct rxe_packet *pkt)
{
	struct rxe_actor *actor = &resp->engine.mem.actor;
	enum rxe_verdict verdict;

	if (resp->conn->subject) {
		verdict = rxe_lab_admit(resp, pkt);
		if (verdict != RXE_DONE)
			return verdict;
	}
	/* The peer hears of all that came before, however the packets were batched. */
	if (rxe_watch_is_armed(actor->watch)) {
		if (resp->ack_due)
			rxe_send_ack(resp, resp->psn - 1, RXE_ACK_NO_CREDITS);
		rxe_sender_finish(&resp->engine.sender);
	}
	actor->operation = kinds[pkt->is.kind].watched_as;
	actor->message = resp->msn;
	if (pkt->is.traits & RXE_FIRST && !rxe_watch_reach(actor, false))
		return RXE_IGNORED;
	verdict = kinds[pkt->is.kind].execute(resp, pkt);
	if (verdict == RXE_DONE && pkt->is.traits & RXE_FIRST)
		rxe_watch_pass(actor, false);
	if (verdict == RXE_DONE && pkt->is.traits & RXE_LAST)
		rxe_watch_pass(actor, true);
	return verdict;
}

static enum rxe_verdict execute_request(struct rxe_responder *resp, struct rxe_packet *pkt,
					struct sk_buff *skb)
{
	enum rxe_verdict verdict;

	if (rxe_opcode_is_middle(pkt->opcode) && !rxe_subject_of(resp->conn))
		rxe_engine_peek_train(&resp->engine, skb, pkt, U32_MAX);
	if (!kinds[pkt->is.kind].execute || !is_well_formed(resp, pkt))
		return refuse_form(resp, pkt);
	verdict = rxe_lab_is_on() ? execute_in_lab(resp, pkt) :
				    kinds[pkt->is.kind].execute(resp, pkt);
	if (verdict != RXE_DONE)
		return verdict;
	resp->psn = pkt->is.kind == RXE_KIND_READ ? resp->reading.end : resp->psn + pkt->count;
	resp->kind = pkt->is.traits & RXE_LAST ? RXE_KIND_NONE : pkt->is.kind;
	resp->nak_sent = false;
	if (rxe_kind_takes_credit(pkt->is.kind)) {
		rxe_delivery_note_request(resp, pkt);
	} else if (pkt->ack_request && resp->conn->service == RXE_RC) {
		if (resp->ack_due)
			rxe_count(resp->conn->stats, ack_deferred);
		resp->ack_due = true;
	}
	return RXE_DONE;
}

static void on_duplicate(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	rxe_count(resp->conn->stats, duplicate_request);
	if (resp->psn == resp->first_psn && !resp->msn)
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_wrong_first_psn);
	rxe_delivery_note_duplicate(resp, pkt);
	if (kinds[pkt->is.kind].replay)
		kinds[pkt->is.kind].replay(resp, pkt);
}

/* One NAK for a gap; and another if PSNs fall, since a retry has met it again. */
static void on_gap(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	bool is_first = resp->psn == resp->first_psn && !resp->msn;

	rxe_count(resp->conn->stats, out_of_seq_request);
	if (!resp->nak_sent || rxe_psn_before(pkt->psn, resp->last_stray)) {
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DEFERRED,
			       is_first ? RXE_CAUSE_wrong_first_psn : RXE_CAUSE_sequence_gap);
		rxe_send_ack(resp, resp->psn, RXE_NAK_SEQUENCE);
	}
	resp->nak_sent = true;
	resp->last_stray = pkt->psn;
}

/* Whether a request that has had to wait must go on waiting. */
static bool must_wait(struct rxe_responder *resp)
{
	return rxe_job_is_running(&resp->engine.job) ||
	       (rxe_subject_of(resp->conn) && rxe_lab_holds(resp));
}

static bool is_busy(const struct rxe_responder *resp)
{
	return resp->stalled || resp->reading.active;
}

/* Sets the rest of a batch aside, from @psn on. Without room it is lost, and asked for again. */
static void hold_batch(struct rxe_responder *resp, struct sk_buff *skb, u32 psn)
{
	u32 end = psn + rxe_batch_packets_left(skb);

	skb = rxe_engine_set_aside(&resp->engine, skb, resp->held_bytes);
	if (!skb)
		return;
	if (!resp->held_bytes || rxe_psn_before(resp->held_end, end))
		resp->held_end = end;
	resp->held_bytes += skb->truesize;
	__skb_queue_tail(&resp->held, skb);
}

/* A job can outlast many time-outs, and each brings the same requests again. */
static bool is_held_already(struct rxe_responder *resp, u32 psn)
{
	return resp->held_bytes && must_wait(resp) && !rxe_psn_before(psn, resp->psn) &&
	       rxe_psn_before(psn, resp->held_end);
}

/* Returns whether the packet is used up; if not, it has been held or will be read again. */
static bool take_while_busy(struct rxe_responder *resp, const struct rxe_packet *pkt,
			    struct sk_buff *skb)
{
	if (rxe_give_up_stale_read(resp, pkt->psn))
		return false;
	if (pkt->psn == rxe_barrier_psn(resp) && rxe_job_is_running(&resp->engine.job)) {
		/* It is still at work. The requester waits, and spends no retry. */
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DEFERRED, RXE_CAUSE_responder_busy);
		rxe_send_rnr(resp, pkt->psn);
	} else if (!is_held_already(resp, pkt->psn)) {
		hold_batch(resp, skb, pkt->psn);
		return false;
	}
	rxe_count(resp->conn->stats, duplicate_request);
	return true;
}

/* A requester without a time-out would never repeat what was dropped at the end of its requests. */
static void ask_for_dropped(struct rxe_responder *resp)
{
	/* Not before all that was kept has run. */
	if (is_busy(resp) || resp->engine.budget <= 0 || !rxe_is_receiving(resp))
		return;
	WRITE_ONCE(resp->engine.dropped, false);
	if (resp->conn->service != RXE_RC)
		return;
	rxe_send_ack(resp, resp->psn, RXE_NAK_SEQUENCE);
	resp->nak_sent = true;
	resp->last_stray = resp->psn;
}

/* Returns whether the packet is used up; if not, it will be read again. */
static bool take_reliable(struct rxe_responder *resp, struct rxe_packet *pkt, struct sk_buff *skb)
{
	enum rxe_verdict verdict;

	pkt->psn = rxe_psn_widen(pkt->psn, resp->psn);
	if (unlikely(is_busy(resp)) && !rxe_psn_before(pkt->psn, rxe_barrier_psn(resp)))
		return take_while_busy(resp, pkt, skb);
	if (unlikely(pkt->psn != resp->psn)) {
		if (rxe_psn_before(pkt->psn, resp->psn))
			on_duplicate(resp, pkt);
		else
			on_gap(resp, pkt);
		return true;
	}

	verdict = execute_request(resp, pkt, skb);
	if (likely(verdict == RXE_DONE))
		return true;
	if (verdict == RXE_WAITING) {
		resp->stalled = true;
		hold_batch(resp, skb, pkt->psn);
		return false;
	}
	rxe_report_verdict(resp, pkt, verdict);
	if (verdict == RXE_NO_RECEIVE)
		rxe_send_rnr(resp, pkt->psn);
	else if (verdict != RXE_IGNORED)
		rxe_fail_request(resp, pkt->psn, verdict);
	return true;
}

/* Nothing is sent again, so a damaged message is dropped. Its receive serves the next. */
static enum rxe_verdict take_unreliable(struct rxe_responder *resp, struct rxe_packet *pkt,
					struct sk_buff *skb)
{
	enum rxe_verdict verdict = RXE_IGNORED;

	if (resp->conn->service == RXE_UD) {
		verdict = rxe_execute_datagram(resp, pkt, skb);
	} else if (pkt->is.traits & RXE_FIRST) {
		if (unlikely(resp->kind != RXE_KIND_NONE) && pkt->psn != (resp->psn & RXE_24_BITS))
			rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_sequence_gap);
		resp->kind = RXE_KIND_NONE;
		resp->psn = pkt->psn;
		verdict = execute_request(resp, pkt, skb);
	} else if (pkt->psn == (resp->psn & RXE_24_BITS)) {
		verdict = execute_request(resp, pkt, skb);
	} else if (!resp->nak_sent) {
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_sequence_gap);
	}

	if (verdict == RXE_DONE || verdict == RXE_WAITING)
		return verdict;
	rxe_report_verdict(resp, pkt, verdict);
	/* No NAK is sent, but the rest of the message is dropped quietly, as after one. */
	resp->nak_sent = true;
	resp->kind = RXE_KIND_NONE;
	if (verdict >= RXE_RECEIVE_TOO_SMALL)
		rxe_fail_request(resp, pkt->psn, verdict);
	return verdict;
}

/* Goes on with what was left unfinished, and then with the requests behind it. */
static void resume_requests(struct rxe_responder *resp)
{
	if (resp->reading.active) {
		enum rxe_verdict verdict = rxe_continue_read(resp);

		if (verdict != RXE_DONE)
			rxe_report_verdict(resp, NULL, verdict);
		/* A stale duplicate may name a key that is rightly gone. */
		if (verdict != RXE_DONE && resp->reading.repeated)
			rxe_send_nak(resp, resp->reading.psn, verdict);
		else if (verdict != RXE_DONE)
			rxe_fail_request(resp, resp->reading.psn, verdict);
	}
	if (resp->stalled && !must_wait(resp))
		resp->stalled = false;
	if (!is_busy(resp) && resp->held_bytes) {
		skb_queue_splice_init(&resp->held, &resp->engine.batches);
		resp->held_bytes = 0;
	}
}

static noinline __cold void refuse_service(struct rxe_responder *resp, const struct rxe_packet *pkt,
					   const struct sk_buff *skb)
{
	u8 service = pkt->opcode & RXE_SERVICE_MASK;

	rxe_count(resp->conn->stats, bad_packet);
	rxe_batch_report(skb, &resp->conn->party,
			 service == resp->conn->service ?
			 RXE_FACTS(invalid_request, pkt->opcode, pkt->payload_size) :
			 RXE_FACTS(wrong_qp_type, service, resp->conn->service));
}

static void read_inbox(struct rxe_responder *resp)
{
	struct rxe_engine *engine = &resp->engine;
	struct rxe_packet pkt;
	struct sk_buff *skb;

	for (;;) {
		if (unlikely(is_busy(resp) || resp->held_bytes))
			resume_requests(resp);
		skb = rxe_is_receiving(resp) ? rxe_engine_peek(engine, &pkt) : NULL;
		if (!skb)
			return;
		if (unlikely(pkt.opcode == RXE_CNP)) {
			rxe_connection_take_cnp(resp->conn);
			rxe_engine_consume(engine, skb, 1);
			continue;
		}
		if (unlikely(resp->conn->state == IB_QPS_RTR && !resp->established) &&
		    resp->conn->service != RXE_UD) {
			resp->established = true;
			rxe_connection_report(resp->conn, IB_EVENT_COMM_EST);
		}

		if (unlikely((pkt.opcode & RXE_SERVICE_MASK) != resp->conn->service ||
			     rxe_kind_is_response(pkt.is.kind)))
			refuse_service(resp, &pkt, skb);
		else if (resp->conn->service == RXE_RC && !take_reliable(resp, &pkt, skb))
			continue;
		else if (resp->conn->service != RXE_RC &&
			 take_unreliable(resp, &pkt, skb) == RXE_WAITING)
			break;
		rxe_engine_consume(engine, skb, pkt.count);
	}
	rxe_engine_put_back(engine, skb);
}

void rxe_take_requests(struct rxe_responder *resp)
{
	struct rxe_engine *engine = &resp->engine;

	read_inbox(resp);
	/* One ACK serves the whole run, and never passes an unfinished request. */
	if (resp->ack_due)
		rxe_send_ack(resp, rxe_barrier_psn(resp) - 1, RXE_ACK_NO_CREDITS);
	if (unlikely(READ_ONCE(engine->dropped)))
		ask_for_dropped(resp);
	rxe_sender_finish(&engine->sender);
	if (unlikely(engine->sender.refused) && engine->sender.too_long)
		rxe_fail_long_response(resp);
	if (resp->reading.in_this_run)
		rxe_schedule_read(resp);
	rxe_finish_answers(resp);
	rxe_connection_notify(resp->conn, engine);
}
