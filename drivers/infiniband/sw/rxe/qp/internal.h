/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The inside of a QP, for this folder alone. */
#ifndef RXE_QP_INTERNAL_H
#define RXE_QP_INTERNAL_H

#include "qp/qp.h"
#include "requester/requester.h"
#include "responder/responder.h"

/* It outlives the core's ib_qp by an RCU grace period, with its engines stopped. */
struct rxe_qp {
	struct rxe_number number;
	struct rxe_connection conn;
	struct rxe_requester requester;
	struct rxe_responder responder;

	struct rxe_qp_table *table;
	struct rxe_workers *workers;	/* NULL for a kernel consumer */
	struct sock_cgroup_data cgroup;	/* whose rules its packets obey */
	unsigned int groups;	/* that it is in; under the table's groups_lock */
	struct mutex lock;	/* guards the attributes, and stopping the engines */
	struct ib_qp_attr attr;
	struct list_head node;
	rxe_run_fn plain_runs[2];	/* of a subject's engines */
	struct rcu_head rcu;
};

/* All devices' QPs. The lock is held to add or remove one, and is taken before a QP's mutex. */
extern struct list_head rxe_qps;
extern struct mutex rxe_qps_lock;

/* Between these the caller, who holds the QP's mutex, owns both engines. */
void rxe_qp_stop(struct rxe_qp *qp);
void rxe_qp_start(struct rxe_qp *qp);

/* explain.c. Reports why the QP cannot go to @to with @mask, and returns -EINVAL. */
__cold int rxe_qp_refuse_step(struct rxe_qp *qp, enum ib_qp_state to, int mask);
/* Reports and frees a batch for @qpn. @qp is NULL, or does not take packets with its addresses. */
__cold void rxe_qp_drop_batch(struct rxe_qp_table *table, struct rxe_qp *qp, u32 qpn,
			      struct sk_buff *skb);

/* lab.c. With rxe_qps_lock held: a new QP joins its creator's session, if any. 0 or -ENOMEM. */
int rxe_qp_enter_lab(struct rxe_qp *qp);
/* For a stopped subject. The first needs that lock too. The second lets go of late data. */
void rxe_qp_leave_lab(struct rxe_qp *qp);
void rxe_qp_settle(struct rxe_qp *qp);
void rxe_qp_note_change(struct rxe_qp *qp, const struct ib_qp_attr *attr, int mask);
/* These take the QP's mutex, and do nothing unless it is checked strictly. Before a doorbell: */
void rxe_qp_ring_strictly(struct rxe_qp *qp);
/* Before the QP is changed or destroyed: */
void rxe_qp_send_late(struct rxe_qp *qp);

#endif
