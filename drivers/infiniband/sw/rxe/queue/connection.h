/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What both halves of a QP share. */
#ifndef RXE_QUEUE_CONNECTION_H
#define RXE_QUEUE_CONNECTION_H

#include "engine/engine.h"
#include "queue/cq.h"
#include "queue/port.h"

struct rxe_connection {
	struct rxe_port *port;
	struct rxe_stats __percpu *stats;	/* the port's */
	struct ib_qp *ibqp;
	u32 qpn;
	u8 service;
	bool is_gsi;
	struct rxe_engine *engines[2];
	struct rxe_party party;

	/* Engines move it to the error state. All else changes while they are stopped. */
	enum ib_qp_state state;
	u32 failure;		/* the cause of that */
	bool has_flushed;	/* a request has been flushed for it */
	struct rxe_subject *subject;
	struct rxe_path path;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u32 mtu;
	u8 mtu_shift;
	struct rxe_hop *hop;
	u64 notified_at;	/* when a CNP last left; either engine may set it */
};

/* Not NULL while rxe-lab's rules apply to the QP. */
static __always_inline struct rxe_subject *rxe_subject_of(const struct rxe_connection *conn)
{
	return rxe_lab_is_on() ? READ_ONCE(conn->subject) : NULL;
}

/* Under RCU: reports that a batch finds the QP in a state in which it takes none. */
__cold void rxe_connection_refuse_batch(struct rxe_connection *conn, const struct sk_buff *skb);

/* The owner of either engine calls the rest. This one moves to the error state, and wakes both. */
void rxe_connection_fail(struct rxe_connection *conn, u16 cause);
/* The vendor_err of a request that is flushed because of the error state. */
u16 rxe_connection_flush_cause(struct rxe_connection *conn);
/* Reports an incident, with the peer's address if the QP has one. */
__cold void rxe_connection_tell(struct rxe_connection *conn, enum rxe_outcome outcome,
				struct rxe_facts *facts);
/* @wc has found @cq full. */
__cold void rxe_connection_tell_overflow(struct rxe_connection *conn, const struct rxe_cq *cq,
					 const struct ib_wc *wc, enum rxe_op op);
/* In a state that takes no packets: drops those of @engine. */
void rxe_connection_drop_packets(struct rxe_connection *conn, struct rxe_engine *engine);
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
