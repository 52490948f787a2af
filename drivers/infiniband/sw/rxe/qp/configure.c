// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP's state machine and attributes. */
#include "qp/internal.h"

static void record_attr(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
#define RECORD(bit, field) (to->field = mask & IB_QP_##bit ? from->field : to->field)
	RECORD(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify);
	RECORD(ACCESS_FLAGS, qp_access_flags);
	RECORD(PORT, port_num);
	RECORD(QKEY, qkey);
	RECORD(AV, ah_attr);
	RECORD(PATH_MTU, path_mtu);
	RECORD(TIMEOUT, timeout);
	RECORD(RETRY_CNT, retry_cnt);
	RECORD(RNR_RETRY, rnr_retry);
	RECORD(MAX_QP_RD_ATOMIC, max_rd_atomic);
	RECORD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	RECORD(MIN_RNR_TIMER, min_rnr_timer);
	RECORD(DEST_QPN, dest_qp_num);
	RECORD(SQ_PSN, sq_psn);
	/* These are kept for queries. No path ever migrates. */
	RECORD(ALT_PATH, alt_ah_attr);
	RECORD(ALT_PATH, alt_port_num);
	RECORD(ALT_PATH, alt_pkey_index);
	RECORD(ALT_PATH, alt_timeout);
	RECORD(PATH_MIG_STATE, path_mig_state);
#undef RECORD
	to->ah_attr.grh.sgid_attr = NULL;
	to->alt_ah_attr.grh.sgid_attr = NULL;
}

static void configure_connection(struct rxe_connection *conn, const struct ib_qp_attr *attr)
{
	conn->access = attr->qp_access_flags;
	conn->qkey = attr->qkey;
	conn->dest_qpn = attr->dest_qp_num & RXE_24_BITS;
	if (attr->path_mtu) {
		conn->mtu = ib_mtu_enum_to_int(attr->path_mtu);
		conn->mtu_shift = ilog2(conn->mtu);
	}
}

/* Takes over @hop. A datagram QP has no @path. */
static void aim_connection(struct rxe_connection *conn, const struct rxe_path *path,
			   struct rxe_hop *hop)
{
	rxe_hop_put(conn->hop);
	conn->hop = hop;
	for (int i = 0; i < ARRAY_SIZE(conn->engines); i++)
		rxe_sender_reset(&conn->engines[i]->sender, hop);
	if (!path)
		return;
	conn->path = *path;
	for (int i = 0; i < ARRAY_SIZE(conn->engines); i++)
		rxe_sender_aim(&conn->engines[i]->sender, path,
			       rdma_get_udp_sport(path->flow_label, conn->qpn, conn->dest_qpn));
}

/* The engines are stopped. */
static int apply_attr(struct rxe_qp *qp, const struct ib_qp_attr *attr, int mask,
		      const struct rxe_path *path)
{
	struct rxe_connection *conn = &qp->conn;
	enum ib_qp_state from = conn->state, to = mask & IB_QP_STATE ? attr->qp_state : from;
	bool aims = mask & IB_QP_AV || (to == IB_QPS_RTR && from == IB_QPS_INIT);
	struct rxe_hop *hop = NULL;

	if ((mask & IB_QP_CUR_STATE && attr->cur_qp_state != from) ||
	    !ib_modify_qp_is_ok(from, to, conn->ibqp->qp_type, mask))
		return rxe_qp_refuse_step(qp, to, mask);
	if (from == IB_QPS_SQD && to == IB_QPS_SQD && rxe_requester_is_draining(&qp->requester))
		return rxe_qp_refuse(qp, RXE_OP_modify_qp, -EINVAL, RXE_FACTS(in_use));
	path = mask & IB_QP_AV ? path : NULL;
	/* First, since these alone can fail. */
	if (aims)
		hop = rxe_hop_get(&conn->port->link, path, &qp->cgroup);
	if ((aims && !hop) || rxe_responder_configure(&qp->responder, attr, mask)) {
		rxe_hop_put(hop);
		return rxe_qp_refuse(qp, RXE_OP_modify_qp, -ENOMEM, RXE_FACTS(verb_failed));
	}

	if (to == IB_QPS_RESET) {
		rxe_requester_reset(&qp->requester);
		rxe_responder_reset(&qp->responder);
		qp->attr = (struct ib_qp_attr){};
		WRITE_ONCE(conn->failure, RXE_CAUSE_none);
		conn->has_flushed = false;
	}
	if (to == IB_QPS_ERR && !conn->failure)
		WRITE_ONCE(conn->failure, RXE_CAUSE_set_to_error);
	record_attr(&qp->attr, attr, mask);
	configure_connection(conn, &qp->attr);
	if (aims)
		aim_connection(conn, path, hop);
	if (RXE_LAB && to == IB_QPS_RTR && conn->service != RXE_UD)
		for (int i = 0; i < ARRAY_SIZE(conn->engines); i++)
			conn->engines[i]->sender.era = rxe_watch_connect(&conn->engines[i]->mem.actor);
	rxe_requester_configure(&qp->requester, &qp->attr, mask,
				from == IB_QPS_RTS && to == IB_QPS_SQD);
	WRITE_ONCE(conn->state, to);
	if (rxe_subject_of(conn))
		rxe_qp_note_change(qp, attr, mask);
	return 0;
}

int rxe_qp_modify(struct rxe_qp *qp, const struct ib_qp_attr *attr, int mask,
		  const struct rxe_path *path)
{
	int err;

	if (rxe_subject_of(&qp->conn))
		rxe_qp_send_late(qp);
	guard(mutex)(&qp->lock);
	/* Requests that a doorbell has held back were posted before this change. */
	rxe_requester_send_held(&qp->requester);
	rxe_qp_stop(qp);
	if (rxe_subject_of(&qp->conn))
		rxe_qp_settle(qp);
	err = apply_attr(qp, attr, mask, path);
	rxe_qp_start(qp);
	return err;
}

void rxe_qp_summarise(struct rxe_qp *qp, struct rxe_qp_summary *summary)
{
	const struct rxe_connection *conn = &qp->conn;

	guard(mutex)(&qp->lock);
	*summary = (struct rxe_qp_summary){
		.is_aimed = conn->service != RXE_UD && qp->attr.path_mtu,
		.source = conn->path.source,
		.destination = conn->path.destination,
		.mtu = qp->attr.path_mtu ? conn->mtu : ib_mtu_enum_to_int(rxe_port_mtu(conn->port)),
		.access = conn->access,
		.shows_cause = rxe_party_is_visible(&conn->party),
		.cause = READ_ONCE(conn->failure) ?: READ_ONCE(conn->party.last_cause),
	};
}

void rxe_qp_query(struct rxe_qp *qp, struct ib_qp_attr *attr)
{
	guard(mutex)(&qp->lock);
	*attr = qp->attr;
	attr->qp_state = rxe_qp_state(qp);
	attr->cur_qp_state = attr->qp_state;
	attr->sq_draining = attr->qp_state == IB_QPS_SQD &&
			    rxe_requester_is_draining(&qp->requester);
	attr->sq_psn = rxe_requester_next_psn(&qp->requester);
	attr->rq_psn = rxe_responder_next_psn(&qp->responder);
}
