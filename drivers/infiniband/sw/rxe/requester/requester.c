// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "requester/internal.h"

#define MAX_RETRIES	7
#define TIMEOUT_UNIT_NS	4096ull
/* For how many ticks UC and UD wait for a full netdev, before they take packets for lost. */
#define MAX_REFUSALS	50

static noinline __cold void fail_long_request(struct rxe_requester *req)
{
	rxe_rewind(req, req->engine.sender.refused_psn);
	/* The requests before this one still complete first. */
	rxe_fail_work(req, req->next, IB_WC_LOC_LEN_ERR,
		      RXE_FACTS(packet_too_large, req->conn->mtu, req->conn->port->link.ndev->mtu));
}

/* A full netdev is no loss: the same packets are offered again a tick later. */
static void send_or_pause(struct rxe_requester *req)
{
	struct rxe_sender *sender = &req->engine.sender;

	if (req->paused && time_before(jiffies, req->resume_at))
		return;
	req->paused = false;
	if (req->next || rxe_unfetched(req))
		rxe_send_requests(req);
	rxe_sender_finish(sender);

	if (likely(!sender->refused)) {
		req->refusals = 0;
	} else if (sender->too_long) {
		fail_long_request(req);
	} else if (req->conn->service == RXE_RC || req->refusals < MAX_REFUSALS ||
		   sender->refused_psn == req->cursor) {
		req->refusals += req->refusals < MAX_REFUSALS;
		rxe_rewind(req, sender->refused_psn);
		rxe_pause(req, 1);
	} else {
		rxe_sender_report_loss(sender);
		req->engine.budget = 0;
	}
	sender->refused = false;

	if (req->conn->service != RXE_RC)
		req->unacked = req->cursor;
	rxe_retire_works(req);
}

static void abort_works(struct rxe_requester *req)
{
	struct rxe_work *work;

	req->paused = false;
	while (req->engine.budget-- > 0 && (work = rxe_oldest_work(req) ?: rxe_fetch_work(req)))
		rxe_complete_work(req, work, IB_WC_WR_FLUSH_ERR);
}

static void check_drained(struct rxe_requester *req)
{
	struct rxe_work *work = rxe_oldest_work(req);

	if (!work || !work->started) {
		WRITE_ONCE(req->draining, false);
		if (req->report_drained)
			rxe_connection_report(req->conn, IB_EVENT_SQ_DRAINED);
	}
}

static void run_requester(struct rxe_engine *engine)
{
	struct rxe_requester *req = container_of(engine, struct rxe_requester, engine);
	enum ib_qp_state state = READ_ONCE(req->conn->state);

	if (likely(state == IB_QPS_RTS || state == IB_QPS_SQD)) {
		if (rxe_engine_has_packets(engine))
			rxe_take_responses(req);
		rxe_connection_notify(req->conn, engine);
		if (unlikely(READ_ONCE(engine->dropped)))
			rxe_retry_dropped(req);
		if (req->sent != req->unacked && !rxe_has_failed(req))
			rxe_retry_if_timed_out(req);
		if (!rxe_has_failed(req))
			send_or_pause(req);
		if (unlikely(req->draining) && !rxe_has_failed(req))
			check_drained(req);
		if (rxe_awaits_peer(req))
			rxe_engine_wake_at(engine, req->deadline);
	} else {
		rxe_connection_drop_packets(req->conn, engine);
		if (state != IB_QPS_ERR)
			return;
		abort_works(req);
	}
	if (unlikely(req->paused))
		rxe_engine_wake_at(engine, req->resume_at);
}

int rxe_requester_init(struct rxe_requester *req, struct rxe_connection *conn,
		       struct rxe_send_queue *queue, struct rxe_cq *cq)
{
	req->conn = conn;
	req->queue = queue;
	req->cq = cq;
	INIT_LIST_HEAD(&req->works);
	rxe_window_reset(&req->window);
	rxe_doorbell_init(&req->doorbell);
	return rxe_engine_init(&req->engine, run_requester, &conn->port->link, &conn->party);
}

void rxe_requester_reset(struct rxe_requester *req)
{
	struct rxe_work *work;

	rxe_engine_reset(&req->engine);
	local_bh_disable();
	while ((work = rxe_oldest_work(req)))
		rxe_release_work(req, work);
	local_bh_enable();
	rxe_ring_discard(&req->queue->ring);
	if (rxe_subject_of(req->conn))
		rxe_strict_reset(req);
	rxe_window_reset(&req->window);
	memset(&req->traffic, 0, sizeof(req->traffic));
}

void rxe_requester_destroy(struct rxe_requester *req)
{
	hrtimer_cancel(&req->doorbell.timer);
	rxe_engine_close(&req->engine);
	rxe_requester_reset(req);
}

void rxe_requester_configure(struct rxe_requester *req, const struct ib_qp_attr *attr, int mask,
			     bool drain)
{
	/* At least one whole tick passes before a timer set for this many fires. */
	req->timeout = attr->timeout ? nsecs_to_jiffies(TIMEOUT_UNIT_NS << attr->timeout) + 2 : 0;
	req->retry_limit = min_t(u8, attr->retry_cnt, MAX_RETRIES);
	req->rnr_limit = min_t(u8, attr->rnr_retry, MAX_RETRIES);
	req->engine.sender.offload.allowed =
		req->conn->service == RXE_RC &&
		rxe_offload_is_affordable(attr->timeout, attr->retry_cnt);
	rxe_window_set_credits(&req->window, attr->max_rd_atomic);
	if (mask & IB_QP_SQ_PSN) {
		req->first_psn = attr->sq_psn & RXE_24_BITS;
		rxe_set_psn(req, req->first_psn);
	}
	req->draining = drain;
	req->report_drained = mask & IB_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify;
}

bool rxe_requester_is_draining(const struct rxe_requester *req)
{
	return READ_ONCE(req->draining);
}

u32 rxe_requester_next_psn(const struct rxe_requester *req)
{
	return READ_ONCE(req->sent) & RXE_24_BITS;
}
