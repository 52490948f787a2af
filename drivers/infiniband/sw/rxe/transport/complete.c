// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What becomes of requests: responses, retries, and completions. */
#include "mem/access.h"
#include "transport/qp.h"

/* Completes the oldest work. */
static void complete_work(struct rxe_qp *qp, struct rxe_work *work, enum ib_wc_status status)
{
	struct rxe_requester *req = &qp->requester;

	/* First, or a consumer that sees the completion could find the ring full. */
	rxe_ring_consume(&req->ring, 1);
	if (status || req->signal_all || work->wr.flags & RXE_SEND_SIGNALED) {
		struct ib_wc wc = {
			.wr_id = work->wr.id,
			.status = status,
			.opcode = work->wr.opcode == RXE_WR_FAST_REGISTER ? IB_WC_REG_MR :
									    work->wr.wc_opcode,
			.byte_len = work->wr.length,
			.qp = qp->ibqp,
		};

		rxe_cq_push(req->cq, &wc, false);
	}
	if (!status && work->wr.kind == RXE_KIND_SEND)
		rxe_qp_count(qp, rdma_sends);
	rxe_release_work(req, work);
}

/* Fails the work that holds @psn, and with it the QP. */
static void fail_at(struct rxe_qp *qp, u32 psn, enum ib_wc_status status)
{
	struct rxe_work *work;

	rxe_qp_fail(qp);
	while ((work = rxe_oldest_work(&qp->requester)) && !rxe_psn_before(psn, work->end))
		complete_work(qp, work, IB_WC_WR_FLUSH_ERR);
	if (work)
		complete_work(qp, work, status);
}

static void retire(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_work *work;

	while ((work = rxe_oldest_work(req))) {
		if (unlikely(work->status) && !qp->is_gsi) {
			rxe_qp_fail(qp);
			complete_work(qp, work, work->status);
			return;
		}
		if (unlikely(work->status)) {
			/* QP1 serves the whole device, and outlives one bad request. */
			rxe_requester_set_psn(req, work->end);
			req->engine.budget = 0;
		} else if (!work->started || rxe_psn_before(req->unacked, work->end)) {
			return;
		}
		complete_work(qp, work, work->status);
	}
}

static bool has_failed(const struct rxe_qp *qp)
{
	return READ_ONCE(qp->state) == IB_QPS_ERR;
}

/* Everything before @psn is done. */
static void advance(struct rxe_qp *qp, u32 psn)
{
	struct rxe_requester *req = &qp->requester;

	req->window_cut -= min(req->window_cut, psn - req->unacked);
	req->unacked = psn;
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
	retire(qp);
}

/*
 * Takes the PSNs before @psn as acknowledged, but stops at a request that only
 * its own response can complete. Returns whether it got there.
 */
static bool acknowledge(struct rxe_qp *qp, u32 psn)
{
	struct rxe_requester *req = &qp->requester;

	while (req->unacked != psn && !has_failed(qp)) {
		struct rxe_work *work = rxe_oldest_work(req);

		if (rxe_kind_takes_credit(work->wr.kind))
			break;
		advance(qp, rxe_psn_before(psn, work->end) ? psn : work->end);
	}
	return req->unacked == psn && !has_failed(qp);
}

static void go_back(struct rxe_qp *qp, u32 window)
{
	struct rxe_requester *req = &qp->requester;

	req->window_cut = RXE_MAX_WINDOW - max_t(u32, window, RXE_MIN_WINDOW);
	req->recovering = true;
	req->last_stray = req->unacked;
	req->resent = req->sent;
	req->deadline = jiffies + req->timeout * min(1 << req->retries, RXE_MAX_BACK_OFF);
	rxe_rewind(req, req->unacked);
}

static void retry(struct rxe_qp *qp, u32 window)
{
	rxe_qp_count(qp, completer_retry_err);
	go_back(qp, window);
}

/* The peer has shown a loss. When these retries are spent, the timer decides. */
static void retry_quickly(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;

	if (has_failed(qp) || req->unacked == req->sent)
		return;
	if (req->quick_retries < req->retry_limit) {
		req->quick_retries++;
		retry(qp, rxe_window(req) / 2);
	} else if (!req->timeout) {
		rxe_qp_count(qp, retry_exceeded_err);
		fail_at(qp, req->unacked, IB_WC_RETRY_EXC_ERR);
	}
}

/* A response has skipped one that was due. If PSNs fall, the retry lost it too. */
static void on_stray(struct rxe_qp *qp, u32 psn)
{
	struct rxe_requester *req = &qp->requester;

	if (!req->recovering || rxe_psn_before(psn, req->last_stray))
		retry_quickly(qp);
	req->last_stray = psn;
}

/* The codes alternate between factors of 1.5 and 4/3, and 0 follows 31. */
static unsigned long rnr_delay(u8 code)
{
	unsigned int step = code ?: 32;

	return usecs_to_jiffies(step == 1 ? 10 : (step % 2 ? 15 : 10) << step / 2) + 1;
}

static void on_rnr(struct rxe_qp *qp, u32 psn, u8 code)
{
	struct rxe_requester *req = &qp->requester;

	rxe_qp_count(qp, rcvd_rnr_err);
	if (req->paused && req->cursor == req->unacked)
		return;
	if (req->rnr_limit != RXE_RNR_RETRY_FOREVER && req->rnr_retries++ >= req->rnr_limit) {
		rxe_qp_count(qp, retry_rnr_exceeded_err);
		fail_at(qp, psn, IB_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	/* The peer is alive, however long it stays busy. */
	req->retries = 0;
	req->batch_timeouts = 0;
	go_back(qp, 0);
	rxe_pause(req, rnr_delay(code));
	req->deadline = req->resume_at + req->timeout;
}

static enum ib_wc_status nak_status(u8 syndrome)
{
	switch (syndrome) {
	case RXE_NAK_INVALID_REQUEST:
		return IB_WC_REM_INV_REQ_ERR;
	case RXE_NAK_ACCESS:
		return IB_WC_REM_ACCESS_ERR;
	case RXE_NAK_OPERATION:
		return IB_WC_REM_OP_ERR;
	default:
		return IB_WC_BAD_RESP_ERR;
	}
}

static void on_acknowledge(struct rxe_qp *qp, u32 psn, u8 syndrome)
{
	if ((syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_ACK) {
		if (!acknowledge(qp, psn + 1))
			on_stray(qp, psn);
		return;
	}

	acknowledge(qp, psn);
	if (has_failed(qp))
		return;
	if ((syndrome & RXE_SYNDROME_KIND) == RXE_SYNDROME_RNR) {
		on_rnr(qp, psn, syndrome & RXE_SYNDROME_VALUE);
	} else if (syndrome == RXE_NAK_SEQUENCE) {
		rxe_qp_count(qp, rcvd_seq_err);
		retry_quickly(qp);
	} else {
		fail_at(qp, psn, nak_status(syndrome));
	}
}

/* Whether @pkt is what answers the oldest unanswered PSN, which is at @offset of @wr. */
static bool answers(struct rxe_qp *qp, const struct rxe_packet *pkt, const struct rxe_wr *wr,
		    u32 offset)
{
	if (pkt->is.traits & RXE_AETH && (pkt->syndrome & RXE_SYNDROME_KIND) != RXE_SYNDROME_ACK)
		return false;
	switch (wr->kind) {
	case RXE_KIND_READ:
		/* Peers differ in how they mark the packets of a resumed READ. */
		return pkt->is.kind == RXE_KIND_READ_RESPONSE &&
		       pkt->payload_size == min(wr->length - offset, rxe_qp_mtu(qp));
	case RXE_KIND_ATOMIC:
		return pkt->is.kind == RXE_KIND_ATOMIC_RESPONSE && !pkt->payload_size;
	case RXE_KIND_FLUSH:
	case RXE_KIND_ATOMIC_WRITE:
		return pkt->opcode == RXE_READ_RESPONSE_ONLY && !pkt->payload_size;
	default:
		return false;
	}
}

/* False if the packet has to wait for a page. */
static bool on_response(struct rxe_qp *qp, u32 psn, struct rxe_packet *pkt, struct sk_buff *skb)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_accessor *mem = &req->engine.mem;
	struct rxe_work *work;
	struct rxe_payloads payloads;
	u32 index, offset, part_left;
	int err;

	if (!acknowledge(qp, psn)) {
		on_stray(qp, psn);
		return true;
	}
	work = rxe_oldest_work(req);
	index = psn - work->psn;
	offset = index << qp->mtu_shift;
	if (!answers(qp, pkt, &work->wr, offset)) {
		fail_at(qp, psn, IB_WC_BAD_RESP_ERR);
		return true;
	}

	/* A train stops short of the last response to a request. */
	part_left = min(work->end - psn, RXE_READ_PART - index % RXE_READ_PART);
	rxe_engine_peek_train(&req->engine, skb, pkt, part_left - 1);
	if (work->wr.kind == RXE_KIND_ATOMIC)
		payloads = rxe_payloads_flat(&pkt->original, RXE_ATOMIC_SIZE);
	else
		payloads = rxe_payloads_of(pkt, pkt->payload);
	err = rxe_mem_scatter(mem, work->sges, offset, &payloads, pkt->count * payloads.size);
	if (err == -EAGAIN && rxe_job_fault(&req->engine.job, mem) == -EAGAIN)
		return false;
	if (!err && work->wr.opcode == IB_WR_RDMA_READ_WITH_INV && psn + 1 == work->end)
		err = rxe_key_invalidate(mem, work->wr.immediate);
	if (err) {
		fail_at(qp, psn, IB_WC_LOC_PROT_ERR);
		return true;
	}
	if (work->wr.kind == RXE_KIND_FLUSH && unlikely(req->form.belief != RXE_FORM_STANDARD))
		rxe_form_flush_done(qp, work);
	if (part_left == 1)
		req->credits_used--;
	advance(qp, psn + pkt->count);
	return true;
}

static void take_responses(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_packet pkt;
	struct sk_buff *skb;

	while (!has_failed(qp) && (skb = rxe_engine_peek(&req->engine, &pkt))) {
		u32 psn = rxe_psn_widen(pkt.psn, req->unacked);

		if (unlikely(qp->service != RXE_RC || psn - req->unacked >= req->sent - req->unacked)) {
			rxe_form_late_answer(qp, &pkt, psn);
		} else if (pkt.is.kind == RXE_KIND_ACK) {
			on_acknowledge(qp, psn, pkt.syndrome);
		} else if (rxe_kind_is_response(pkt.is.kind) && !on_response(qp, psn, &pkt, skb)) {
			rxe_engine_put_back(&req->engine, skb);
			return;
		}
		rxe_engine_consume(&req->engine, skb, pkt.count);
	}
}

static bool awaits_peer(const struct rxe_qp *qp)
{
	const struct rxe_requester *req = &qp->requester;

	return qp->service == RXE_RC && req->timeout && req->unacked != req->sent;
}

static void check_timeout(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;

	if (!awaits_peer(qp) || time_before(jiffies, req->deadline) || req->engine.budget <= 0)
		return;
	if (rxe_job_is_running(&req->engine.job)) {
		/* The delay is our own. */
		req->deadline = jiffies + req->timeout;
	} else if (req->retries++ < req->retry_limit) {
		if (req->retries == 1 && req->batch_timeouts < RXE_MAX_BATCH_TIMEOUTS)
			req->batch_timeouts++;
		retry(qp, 0);
	} else {
		rxe_qp_count(qp, retry_exceeded_err);
		fail_at(qp, req->unacked, IB_WC_RETRY_EXC_ERR);
	}
}

/* A full netdev is no loss: the same packets are offered again a tick later. */
static void send_or_pause(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_sender *sender = &req->engine.sender;

	if (req->paused && time_before(jiffies, req->resume_at))
		return;
	req->paused = false;
	rxe_send_requests(qp);

	if (likely(!sender->refused)) {
		req->refusals = 0;
	} else if (qp->service == RXE_RC || req->refusals < RXE_MAX_REFUSALS ||
		   sender->refused_psn == req->cursor) {
		req->refusals += req->refusals < RXE_MAX_REFUSALS;
		rxe_rewind(req, sender->refused_psn);
		rxe_pause(req, 1);
	} else {
		req->engine.budget = 0;
	}
	sender->refused = false;

	if (qp->service != RXE_RC)
		req->unacked = req->cursor;
	retire(qp);
}

static void flush_works(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_work *work;

	req->paused = false;
	while (req->engine.budget-- > 0 && (work = rxe_oldest_work(req) ?: rxe_fetch_work(qp)))
		complete_work(qp, work, IB_WC_WR_FLUSH_ERR);
}

static void check_drained(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	struct rxe_work *work = rxe_oldest_work(req);

	if (!work || !work->started) {
		WRITE_ONCE(req->draining, false);
		if (req->report_drained)
			rxe_qp_report(qp, IB_EVENT_SQ_DRAINED);
	}
}

void rxe_requester_run(struct rxe_engine *engine)
{
	struct rxe_qp *qp = container_of(engine, struct rxe_qp, requester.engine);
	struct rxe_requester *req = &qp->requester;
	enum ib_qp_state state = READ_ONCE(qp->state);

	if (likely(state == IB_QPS_RTS || state == IB_QPS_SQD)) {
		take_responses(qp);
		if (!has_failed(qp))
			check_timeout(qp);
		if (!has_failed(qp))
			send_or_pause(qp);
		if (unlikely(req->draining) && !has_failed(qp))
			check_drained(qp);
		if (awaits_peer(qp))
			rxe_engine_wake_at(engine, req->deadline);
	} else {
		rxe_engine_drop_packets(engine);
		if (state != IB_QPS_ERR)
			return;
		flush_works(qp);
	}
	if (unlikely(req->paused))
		rxe_engine_wake_at(engine, req->resume_at);
}

void rxe_requester_set_psn(struct rxe_requester *req, u32 psn)
{
	req->unacked = psn;
	req->cursor = psn;
	req->sent = psn;
	req->assigned = psn;
	req->resent = psn;
}

void rxe_requester_reset(struct rxe_requester *req)
{
	struct rxe_work *work;

	local_bh_disable();
	while ((work = rxe_oldest_work(req)))
		rxe_release_work(req, work);
	local_bh_enable();
	rxe_ring_consume(&req->ring, rxe_ring_filled(&req->ring));
	memset(&req->traffic, 0, sizeof(req->traffic));
}
