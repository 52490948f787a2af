// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Why a QP has refused a change of state, or why a packet has reached none. */
#include "qp/internal.h"

/* What ibv_modify_qp(3) requires for each step towards RTS. Other steps need only the state. */
static int needed_for(enum ib_qp_state from, enum ib_qp_state to, u8 service)
{
	int connected = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;

	if (from == IB_QPS_RESET && to == IB_QPS_INIT)
		return IB_QP_PKEY_INDEX | IB_QP_PORT |
		       (service == RXE_UD ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS);
	if (from == IB_QPS_INIT && to == IB_QPS_RTR && service == RXE_RC)
		return connected | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
	if (from == IB_QPS_INIT && to == IB_QPS_RTR && service == RXE_UC)
		return connected;
	if (from == IB_QPS_RTR && to == IB_QPS_RTS && service == RXE_RC)
		return IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
		       IB_QP_MAX_QP_RD_ATOMIC;
	return from == IB_QPS_RTR && to == IB_QPS_RTS ? IB_QP_SQ_PSN : 0;
}

int rxe_qp_refuse_step(struct rxe_qp *qp, enum ib_qp_state to, int mask)
{
	struct rxe_connection *conn = &qp->conn;
	enum ib_qp_type type = conn->ibqp->qp_type;
	enum ib_qp_state from = conn->state;
	int needed = needed_for(from, to, conn->service), unexpected = 0;
	struct rxe_facts *facts = RXE_FACTS(bad_transition, from, to);

	for (int bit = 1; bit & IB_QP_ATTR_STANDARD_BITS; bit <<= 1)
		if (mask & bit && !ib_modify_qp_is_ok(from, to, type, needed | bit))
			unexpected |= bit;
	if (ib_modify_qp_is_ok(from, to, type, needed) && (needed & ~mask || unexpected)) {
		facts->cause = needed & ~mask ? RXE_CAUSE_attribute_missing :
						RXE_CAUSE_attribute_unexpected;
		facts->values[2] = (needed & ~mask) ?: unexpected;
	}
	return rxe_refuse_for(&conn->party, RXE_OP_modify_qp, -EINVAL, facts);
}

static bool is_on_other_link(struct rxe_qp_table *table, u32 qpn)
{
	struct rxe_link *link;

	list_for_each_entry_rcu(link, rxe_links_beside(&table->port->link), node)
		if (link->owner != table &&
		    rxe_number_find(&((struct rxe_qp_table *)link->owner)->qps, qpn, struct rxe_qp))
			return true;
	return false;
}

void rxe_qp_drop_batch(struct rxe_qp_table *table, struct rxe_qp *qp, u32 qpn, struct sk_buff *skb)
{
	struct rxe_facts *facts = RXE_FACTS(no_such_qp, qpn);
	struct in6_addr from;

	rxe_count(table->port->link.stats, bad_packet);
	rxe_batch_source(skb, &from);
	rxe_batch_destination(skb, (struct in6_addr *)&facts->values[2]);
	if (!qp) {
		if (is_on_other_link(table, qpn))
			facts->cause = RXE_CAUSE_qp_on_other_device;
		rxe_report_stray(&table->port->link.record, rxe_batch_describe(skb, facts));
	} else if (rxe_qp_state(qp) < IB_QPS_RTR || rxe_qp_state(qp) == IB_QPS_ERR) {
		rxe_connection_refuse_batch(&qp->conn, skb);
	} else {
		bool is_from_peer = qp->conn.service == RXE_UD ||
				    ipv6_addr_equal(&from, &qp->conn.path.destination);

		facts->cause = is_from_peer ? RXE_CAUSE_wrong_destination_gid :
					      RXE_CAUSE_wrong_source_gid;
		memcpy(facts->values, is_from_peer ? &qp->conn.path.source :
						     &qp->conn.path.destination, sizeof(from));
		rxe_batch_report(skb, &qp->conn.party, facts);
	}
	kfree_skb(skb);
}
