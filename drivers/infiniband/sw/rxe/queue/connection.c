// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "queue/connection.h"

#define CNP_INTERVAL_NS (50 * NSEC_PER_USEC)

void rxe_connection_fail(struct rxe_connection *conn, u16 cause)
{
	/* The first cause stands. Whoever sees the state sees it too. */
	cmpxchg(&conn->failure, 0, cause);
	WRITE_ONCE(conn->state, IB_QPS_ERR);
	rxe_engine_wake(conn->engines[0]);
	rxe_engine_wake(conn->engines[1]);
}

u16 rxe_connection_flush_cause(struct rxe_connection *conn)
{
	u32 cause;

	smp_rmb(); /* Pairs with the cmpxchg() in rxe_connection_fail(). */
	cause = READ_ONCE(conn->failure);
	/* Any other cause has been reported when it happened. */
	if (cause == RXE_CAUSE_set_to_error && !READ_ONCE(conn->has_flushed)) {
		struct rxe_facts facts = { .cause = cause, .status = IB_WC_WR_FLUSH_ERR };

		WRITE_ONCE(conn->has_flushed, true);
		rxe_connection_tell(conn, RXE_OUTCOME_FAILED, &facts);
	}
	return cause;
}

void rxe_connection_tell(struct rxe_connection *conn, enum rxe_outcome outcome,
			 struct rxe_facts *facts)
{
	if (conn->service != RXE_UD)
		memcpy(facts->peer, &conn->path.destination, sizeof(facts->peer));
	rxe_report(&conn->party, outcome, facts);
}

void rxe_connection_tell_overflow(struct rxe_connection *conn, const struct rxe_cq *cq,
				  const struct ib_wc *wc, enum rxe_op op)
{
	struct rxe_facts *facts = RXE_FACTS(cq_overflow, READ_ONCE(cq->ibcq.cqe));

	facts->op = op;
	facts->wr_id = wc->wr_id;
	facts->length = wc->byte_len;
	facts->flags = RXE_FACT_WR_ID;
	if (!rxe_subject_of(conn) || !rxe_subject_find(conn->subject, RXE_CHECK_CQ, facts))
		rxe_connection_tell(conn, RXE_OUTCOME_DROPPED, facts);
}

void rxe_connection_refuse_batch(struct rxe_connection *conn, const struct sk_buff *skb)
{
	enum ib_qp_state state = READ_ONCE(conn->state);

	rxe_batch_report(skb, &conn->party,
			 state == IB_QPS_ERR ? RXE_FACTS(qp_in_error, READ_ONCE(conn->failure)) :
					       RXE_FACTS(qp_not_ready, state));
}

void rxe_connection_drop_packets(struct rxe_connection *conn, struct rxe_engine *engine)
{
	struct sk_buff *skb = rxe_engine_next_batch(engine);

	if (skb)
		rxe_connection_refuse_batch(conn, skb);
	rxe_engine_drop_packets(engine);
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
