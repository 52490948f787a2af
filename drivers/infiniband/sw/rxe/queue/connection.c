// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue/connection.h"

#define CNP_INTERVAL_NS (50 * NSEC_PER_USEC)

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

/* Datagrams get none: they share their hop, and anyone could slow them all. */
void rxe_connection_send_cnp(struct rxe_connection *conn, struct rxe_engine *engine)
{
	struct rxe_packet pkt = {
		.opcode = RXE_CNP,
		.qpn = conn->dest_qpn,
		.payload_size = RXE_CNP_SIZE,
		.count = 1,
	};
	u64 now = ktime_get_ns();
	u8 *reserved;

	engine->reader.congested = false;
	if (conn->service == RXE_UD || now - READ_ONCE(conn->notified_at) < CNP_INTERVAL_NS)
		return;
	WRITE_ONCE(conn->notified_at, now);
	reserved = rxe_sender_begin_alone(&engine->sender, &pkt);
	if (reserved) {
		rxe_packet_finish_cnp(reserved);
		rxe_sender_commit(&engine->sender, &pkt);
		rxe_sender_finish(&engine->sender);
		if (!engine->sender.refused)
			rxe_count(conn->stats, np_cnp_sent);
	}
	/* One that is refused is not sent again. */
	engine->sender.refused = false;
}

void rxe_connection_take_cnp(struct rxe_connection *conn)
{
	if (rxe_hop_slow_down(conn->hop))
		rxe_count(conn->stats, rp_cnp_handled);
	else
		rxe_count(conn->stats, rp_cnp_ignored);
}
