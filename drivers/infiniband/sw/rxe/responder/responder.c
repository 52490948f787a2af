// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "responder/internal.h"

/* A user posts receives without a doorbell, so a failed QP looks for more, less and less often. */
static void look_again_later(struct rxe_responder *resp)
{
	unsigned long now = jiffies;

	resp->failed_at = resp->failed_at ?: now;
	rxe_engine_wake_at(&resp->engine,
			   now + clamp_t(unsigned long, (now - resp->failed_at) / 4, 1, HZ));
}

static void abort_receive(struct rxe_responder *resp)
{
	rxe_fail_receive(resp, IB_WC_WR_FLUSH_ERR, rxe_connection_flush_cause(resp->conn));
}

static void abort_receives(struct rxe_responder *resp)
{
	WRITE_ONCE(resp->engine.job.cancelled, true);
	__skb_queue_purge(&resp->held);
	if (resp->has_recv)
		abort_receive(resp);
	if (!resp->queue->srq) {
		while (resp->engine.budget-- > 0 && rxe_recv_take(resp->queue, resp->recv))
			abort_receive(resp);
		if (resp->queue->ring.mapping)
			look_again_later(resp);
	} else if (!resp->last_wqe_reported) {
		resp->last_wqe_reported = true;
		rxe_connection_report(resp->conn, IB_EVENT_QP_LAST_WQE_REACHED);
	}
}

static void run_responder(struct rxe_engine *engine)
{
	struct rxe_responder *resp = container_of(engine, struct rxe_responder, engine);

	if (likely(rxe_is_receiving(resp))) {
		rxe_take_requests(resp);
		return;
	}
	rxe_connection_drop_packets(resp->conn, engine);
	rxe_finish_answers(resp);
	if (READ_ONCE(resp->conn->state) == IB_QPS_ERR)
		abort_receives(resp);
}

int rxe_responder_init(struct rxe_responder *resp, struct rxe_connection *conn,
		       struct rxe_recv_queue *queue, struct rxe_cq *cq)
{
	int err = rxe_engine_init(&resp->engine, run_responder, &conn->port->link, &conn->party);

	resp->conn = conn;
	resp->queue = queue;
	resp->cq = cq;
	resp->recv_pd = queue->srq ? queue->srq->pd : conn->ibqp->pd;
	__skb_queue_head_init(&resp->held);
	resp->recv = kzalloc(struct_size(resp->recv, sges, queue->max_sge), GFP_KERNEL_ACCOUNT);
	return resp->recv ? err : -ENOMEM;
}

void rxe_responder_reset(struct rxe_responder *resp)
{
	rxe_engine_reset(&resp->engine);
	__skb_queue_purge(&resp->held);
	memset(&resp->traffic, 0, sizeof(resp->traffic));
	rxe_replays_reset(&resp->replays);
	if (!resp->queue->srq)
		rxe_ring_discard(&resp->queue->ring);
}

void rxe_responder_destroy(struct rxe_responder *resp)
{
	rxe_engine_close(&resp->engine);
	rxe_responder_reset(resp);
	kfree(resp->recv);
}

int rxe_responder_configure(struct rxe_responder *resp, const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC &&
	    rxe_replays_set_depth(&resp->replays, attr->max_dest_rd_atomic))
		return -ENOMEM;
	if (mask & IB_QP_MIN_RNR_TIMER)
		resp->rnr_timer = attr->min_rnr_timer;
	if (mask & IB_QP_TIMEOUT)
		resp->delivery.timeout = attr->timeout;
	if (mask & IB_QP_RETRY_CNT)
		resp->delivery.retry_cnt = attr->retry_cnt;
	if (mask & IB_QP_RQ_PSN) {
		resp->first_psn = attr->rq_psn & RXE_24_BITS;
		resp->psn = resp->first_psn;
	}
	return 0;
}

u32 rxe_responder_next_psn(const struct rxe_responder *resp)
{
	return READ_ONCE(resp->psn) & RXE_24_BITS;
}
