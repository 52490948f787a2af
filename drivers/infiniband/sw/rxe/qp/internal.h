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
	struct rcu_head rcu;
};

/* Between these the caller, who holds the QP's mutex, owns both engines. */
void rxe_qp_stop(struct rxe_qp *qp);
void rxe_qp_start(struct rxe_qp *qp);

#endif
