// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue/connection.h"

void rxe_connection_fail(struct rxe_connection *conn)
{
	WRITE_ONCE(conn->state, IB_QPS_ERR);
	rxe_engine_wake(conn->engines[0]);
	rxe_engine_wake(conn->engines[1]);
}

void rxe_connection_report(struct rxe_connection *conn, enum ib_event_type type)
{
	struct ib_qp *ibqp = conn->ibqp;
	struct ib_event event = { .device = ibqp->device, .element.qp = ibqp, .event = type };

	if (ibqp->event_handler)
		ibqp->event_handler(&event, ibqp->qp_context);
}
