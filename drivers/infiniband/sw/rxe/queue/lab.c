// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue/lab.h"

bool rxe_lab_waits(struct rxe_engine *engine)
{
	struct rxe_orders *orders = &engine->sender.side->orders;

	if (orders->is_delayed && time_before(jiffies, orders->until)) {
		rxe_engine_wake_at(engine, orders->until);
		return true;
	}
	orders->is_delayed = false;
	return orders->is_held;
}

bool rxe_lab_strike(struct rxe_connection *conn, struct rxe_engine *engine, struct rxe_cq *cq)
{
	struct rxe_orders *orders = &engine->sender.side->orders;
	u8 event = orders->event;

	if (!event && !orders->silences)
		return true;
	rxe_sender_finish(&engine->sender);
	if (orders->silences)
		WRITE_ONCE(conn->subject->is_silenced, true);
	orders->silences = false;
	orders->event = RXE_FAULT_NONE;

	if (event == RXE_FAULT_PORT_DOWN || event == RXE_FAULT_DEVICE_FATAL)
		rxe_subject_begin_outage(conn->subject, event == RXE_FAULT_DEVICE_FATAL,
					 orders->down_ms);
	if (!event || event == RXE_FAULT_PORT_DOWN)
		return true;
	rxe_connection_fail(conn, RXE_CAUSE_injected);
	if (event == RXE_FAULT_CQ_OVERFLOW)
		rxe_cq_report_overflow(cq);
	if (event != RXE_FAULT_DEVICE_FATAL)
		rxe_connection_report(conn, IB_EVENT_QP_FATAL);
	return false;
}

void rxe_lab_end_run(struct rxe_connection *conn, struct rxe_engine *engine)
{
	struct rxe_side *side = engine->sender.side;
	enum ib_qp_state state = READ_ONCE(conn->state);

	if (side->tamper.late && time_before(jiffies, side->tamper.late_until))
		rxe_engine_wake_at(engine, side->tamper.late_until);
	else
		rxe_sender_send_late(&engine->sender);

	/* A request that was held has been flushed, and there is nothing to release. */
	if (state == IB_QPS_ERR)
		side->orders.is_held = false;
	else if (state != IB_QPS_RESET && rxe_subject_is_dead(conn->subject))
		rxe_connection_fail(conn, RXE_CAUSE_injected);
}
