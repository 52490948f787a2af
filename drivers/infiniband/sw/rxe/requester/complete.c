// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Responses, and what they say of the requests. */
#include "mem/access.h"
#include "mem/explain.h"
#include "requester/internal.h"

/* Everything before @psn is done. */
static void advance_to(struct rxe_requester *req, u32 psn)
{
	rxe_window_on_progress(&req->window, psn - req->unacked, psn, req->sent);
	req->unacked = psn;
	rxe_sender_arrived(&req->engine.sender, psn);
	if (rxe_psn_before(req->cursor, psn))
		req->cursor = psn;
	if (rxe_psn_before(req->resent, psn)) {
		req->resent = psn;
		if (req->batch_timeouts < RXE_MAX_BATCH_TIMEOUTS)
			req->batch_timeouts = 0;
	}
	req->retries = 0;
	req->quick_retries = 0;
	req->rnr_retries = 0;
	req->recovering = false;
	req->paused = false;
	req->deadline = jiffies + req->timeout;
	rxe_retire_works(req);
}

/*
 * Takes the PSNs before @psn as acknowledged, but stops at a request that only
 * its own response can complete. Returns whether it got there.
 */
static bool acknowledge_to(struct rxe_requester *req, u32 psn)
{
	while (req->unacked != psn && !rxe_has_failed(req)) {
		struct rxe_work *work = rxe_oldest_work(req);

		if (rxe_kind_takes_credit(work->wr.kind))
			break;
		advance_to(req, rxe_psn_before(psn, work->end) ? psn : work->end);
	}
	return req->unacked == psn && !rxe_has_failed(req);
}

static noinline __cold void fail_by_nak(struct rxe_requester *req, u32 psn, u8 syndrome)
{
	switch (syndrome) {
	case RXE_NAK_INVALID_REQUEST:
		return rxe_fail_at(req, psn, IB_WC_REM_INV_REQ_ERR, RXE_FACTS(peer_found_invalid));
	case RXE_NAK_ACCESS:
		return rxe_fail_at(req, psn, IB_WC_REM_ACCESS_ERR, RXE_FACTS(peer_denied_access));
	case RXE_NAK_OPERATION:
		return rxe_fail_at(req, psn, IB_WC_REM_OP_ERR, RXE_FACTS(peer_failed));
	default:
		return rxe_fail_at(req, psn, IB_WC_BAD_RESP_ERR,
				   RXE_FACTS(bad_response, RXE_ACKNOWLEDGE, syndrome));
	}
}

static noinline __cold void fail_by_answer(struct rxe_requester *req, u32 psn,
					   const struct rxe_work *work, const struct rxe_packet *pkt)
{
	u8 syndrome = pkt->is.traits & RXE_AETH ? pkt->syndrome : 0;
	bool only_size_differs = work->wr.kind == RXE_KIND_READ && pkt->payload_size &&
				 pkt->is.kind == RXE_KIND_READ_RESPONSE &&
				 (syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_ACK;

	rxe_fail_at(req, psn, IB_WC_BAD_RESP_ERR,
		    only_size_differs ? RXE_FACTS(mtu_mismatch, pkt->payload_size, req->conn->mtu) :
					RXE_FACTS(bad_response, pkt->opcode, syndrome));
}

/* An @err of 0 means that the data has been placed, but the key could not be invalidated. */
static noinline __cold void fail_to_scatter(struct rxe_requester *req, u32 psn,
					    const struct rxe_work *work, int err)
{
	struct rxe_facts facts;

	if (err)
		rxe_explain_access(&req->engine.mem, err == -EAGAIN ? -EACCES : err, &facts);
	else
		rxe_explain_invalidation(&req->engine.mem, work->wr.immediate, &facts);
	rxe_fail_at(req, psn, IB_WC_LOC_PROT_ERR, &facts);
}

/* Before any progress, an ACK or a NAK outside the window shows where the peer wants to start. */
static noinline void on_unawaited(struct rxe_requester *req, const struct rxe_packet *pkt, u32 psn)
{
	if (pkt->is.kind == RXE_KIND_ACK && req->unacked == req->first_psn) {
		req->other_psn = psn + ((pkt->syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_ACK);
		req->has_other_psn = req->other_psn != req->first_psn;
	}
	rxe_form_late_answer(req, pkt, psn);
}

static void on_acknowledge(struct rxe_requester *req, u32 psn, u8 syndrome)
{
	if ((syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_ACK) {
		if (!acknowledge_to(req, psn + 1))
			rxe_retry_after_stray(req, psn);
		return;
	}

	acknowledge_to(req, psn);
	if (rxe_has_failed(req))
		return;
	if ((syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_RNR) {
		rxe_retry_after_rnr(req, psn, syndrome & RXE_SYNDROME_VALUE);
	} else if (syndrome == RXE_NAK_SEQUENCE) {
		rxe_count(req->conn->stats, rcvd_seq_err);
		rxe_retry_after_gap(req);
	} else {
		fail_by_nak(req, psn, syndrome);
	}
}

/* Whether @pkt is what answers the oldest unanswered PSN, which is at @offset of @wr. */
static bool answers_work(struct rxe_requester *req, const struct rxe_packet *pkt,
			 const struct rxe_wr *wr, u32 offset)
{
	const struct rxe_request_kind *kind = &rxe_request_kinds[wr->kind];

	if (pkt->is.traits & RXE_AETH && (pkt->syndrome & RXE_SYNDROME_KIND) != RXE_SYNDROME_ACK)
		return false;
	return kind->is_answer && kind->is_answer(pkt, min(wr->length - offset, req->conn->mtu));
}

/* A response that lands in memory is an update, before which a cut can come. */
static noinline bool pass_watch(struct rxe_actor *actor, const struct rxe_work *work, u32 offset)
{
	actor->operation = work->wr.kind == RXE_KIND_READ ? RXE_WATCHED_READ : RXE_WATCHED_ATOMIC;
	actor->message = work->psn;
	return offset || rxe_watch_pass(actor, true);
}

/* Places what a READ or an atomic has returned. -EAGAIN if that has to wait for a page. */
static int place_response(struct rxe_requester *req, const struct rxe_work *work, u32 psn,
			  struct rxe_packet *pkt, struct sk_buff *skb)
{
	struct rxe_accessor *mem = &req->engine.mem;
	u32 offset = (psn - work->psn) << req->conn->mtu_shift;
	struct rxe_payloads payloads;
	int err;

	if (rxe_lab_is_on() && !pass_watch(&mem->actor, work, offset))
		return -ECANCELED;

	/* A train stops short of the last response that has been asked for. */
	rxe_engine_peek_train(&req->engine, skb, pkt, min(work->end - psn, req->sent - psn) - 1);
	if (work->wr.kind == RXE_KIND_ATOMIC)
		payloads = rxe_payloads_flat(&pkt->original, RXE_ATOMIC_SIZE);
	else
		payloads = rxe_payloads_in(pkt);
	err = rxe_mem_scatter(mem, work->sges, offset, &payloads, pkt->count * payloads.size);
	if (err == -EAGAIN && rxe_job_fault(&req->engine.job, mem) == -EAGAIN)
		return -EAGAIN;
	if (err || (work->wr.opcode == IB_WR_RDMA_READ_WITH_INV && psn + 1 == work->end &&
		    rxe_key_invalidate(mem, work->wr.immediate))) {
		fail_to_scatter(req, psn, work, err);
		return -EACCES;
	}
	return 0;
}

/* False if the packet has to wait for a page. */
static bool on_response(struct rxe_requester *req, u32 psn, struct rxe_packet *pkt,
			struct sk_buff *skb)
{
	struct rxe_work *work;

	if (req->unacked != psn && !acknowledge_to(req, psn)) {
		rxe_retry_after_stray(req, psn);
		return true;
	}
	work = rxe_oldest_work(req);
	if (!answers_work(req, pkt, &work->wr, (psn - work->psn) << req->conn->mtu_shift)) {
		fail_by_answer(req, psn, work, pkt);
		return true;
	}
	if (work->wr.kind == RXE_KIND_READ || work->wr.kind == RXE_KIND_ATOMIC) {
		int err = place_response(req, work, psn, pkt, skb);

		if (err)
			return err != -EAGAIN;
	}
	if (work->wr.kind == RXE_KIND_FLUSH && unlikely(req->form.belief != RXE_FORM_STANDARD))
		rxe_form_flush_done(req, work);
	if (pkt->is.traits & RXE_LAST)
		rxe_window_return_credit(&req->window);
	advance_to(req, psn + pkt->count);
	return true;
}

void rxe_take_responses(struct rxe_requester *req)
{
	struct rxe_packet pkt;
	struct sk_buff *skb;

	while (!rxe_has_failed(req) && (skb = rxe_engine_peek(&req->engine, &pkt))) {
		u32 psn = rxe_psn_widen(pkt.psn, req->unacked);

		if (unlikely(req->conn->service != RXE_RC ||
			     psn - req->unacked >= req->sent - req->unacked)) {
			on_unawaited(req, &pkt, psn);
		} else if (pkt.is.kind == RXE_KIND_ACK) {
			on_acknowledge(req, psn, pkt.syndrome);
		} else if (rxe_kind_is_response(pkt.is.kind) && !on_response(req, psn, &pkt, skb)) {
			rxe_engine_put_back(&req->engine, skb);
			return;
		}
		rxe_engine_consume(&req->engine, skb, pkt.count);
	}
}
