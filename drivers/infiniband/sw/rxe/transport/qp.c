// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "transport/qp.h"

static void attach(struct rxe_qp *qp, struct rxe_engine *engine)
{
	engine->sender.link = &qp->port->link;
	engine->job.workers = qp->workers;
	engine->mem = (struct rxe_accessor){
		.keys = &qp->port->keys,
		.pd = qp->ibqp->pd,
		.stats = qp->port->link.stats,
		.qpn = qp->number.value,
	};
}

void rxe_qp_init(struct rxe_qp *qp)
{
	struct rxe_responder *resp = &qp->responder;

	rxe_engine_init(&qp->requester.engine, rxe_requester_run);
	attach(qp, &qp->requester.engine);
	INIT_LIST_HEAD(&qp->requester.works);
	rxe_doorbell_init(&qp->requester.doorbell);

	rxe_engine_init(&resp->engine, rxe_responder_run);
	attach(qp, &resp->engine);
	__skb_queue_head_init(&resp->held);
	resp->recv_mem = resp->engine.mem;
	if (resp->queue->srq)
		resp->recv_mem.pd = resp->queue->srq->pd;
}

void rxe_qp_stop(struct rxe_qp *qp)
{
	rxe_engine_stop(&qp->requester.engine);
	rxe_engine_stop(&qp->responder.engine);
}

void rxe_qp_start(struct rxe_qp *qp)
{
	/* A kernel consumer's handlers must not run inside its own verb. */
	void (*resume)(struct rxe_engine *engine) =
		qp->requester.ring.mapping ? rxe_engine_kick : rxe_engine_defer;

	rxe_engine_start(&qp->requester.engine);
	rxe_engine_start(&qp->responder.engine);
	resume(&qp->requester.engine);
	resume(&qp->responder.engine);
}

void rxe_qp_aim(struct rxe_qp *qp)
{
	u16 port = rdma_get_udp_sport(qp->path.flow_label, qp->ibqp->qp_num, qp->dest_qpn);

	rxe_sender_aim(&qp->requester.engine.sender, &qp->path, port);
	rxe_sender_aim(&qp->responder.engine.sender, &qp->path, port);
}

static void forget_traffic(struct rxe_qp *qp)
{
	rxe_requester_reset(&qp->requester);
	rxe_responder_reset(&qp->responder);
}

void rxe_qp_reset(struct rxe_qp *qp)
{
	rxe_engine_reset(&qp->requester.engine);
	rxe_engine_reset(&qp->responder.engine);
	forget_traffic(qp);
}

void rxe_qp_close(struct rxe_qp *qp)
{
	hrtimer_cancel(&qp->requester.doorbell.timer);
	rxe_engine_close(&qp->requester.engine);
	rxe_engine_close(&qp->responder.engine);
	forget_traffic(qp);
}

void rxe_qp_fail(struct rxe_qp *qp)
{
	WRITE_ONCE(qp->state, IB_QPS_ERR);
	rxe_engine_wake(&qp->requester.engine);
	rxe_engine_wake(&qp->responder.engine);
}

void rxe_qp_report(struct rxe_qp *qp, enum ib_event_type type)
{
	struct ib_event event = { .device = qp->ibqp->device, .element.qp = qp->ibqp, .event = type };

	if (qp->ibqp->event_handler)
		qp->ibqp->event_handler(&event, qp->ibqp->qp_context);
}
