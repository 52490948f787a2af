/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What both halves of a QP share. */
#ifndef RXE_QUEUE_CONNECTION_H
#define RXE_QUEUE_CONNECTION_H

#include "engine/engine.h"
#include "queue/port.h"

struct rxe_connection {
	struct rxe_port *port;
	struct rxe_stats __percpu *stats;	/* the port's */
	struct ib_qp *ibqp;
	u32 qpn;
	u8 service;
	bool is_gsi;
	struct rxe_engine *engines[2];

	/* Engines move it to the error state. All else changes while they are stopped. */
	enum ib_qp_state state;
	struct rxe_path path;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u32 mtu;
	u8 mtu_shift;
	struct rxe_hop *hop;
	u64 notified_at;	/* when a CNP last left; either engine may set it */
};

/* The owner of either engine calls these. This one moves to the error state, and wakes both. */
void rxe_connection_fail(struct rxe_connection *conn);
/* Runs the consumer's event handler. */
void rxe_connection_report(struct rxe_connection *conn, enum ib_event_type type);

void rxe_connection_send_cnp(struct rxe_connection *conn, struct rxe_engine *engine);
/* The peer has sent one. */
void rxe_connection_take_cnp(struct rxe_connection *conn);

/* With no batch open: tells the peer, if a congested network marked what @engine has read. */
static inline void rxe_connection_notify(struct rxe_connection *conn, struct rxe_engine *engine)
{
	if (unlikely(engine->reader.congested))
		rxe_connection_send_cnp(conn, engine);
}

#endif
