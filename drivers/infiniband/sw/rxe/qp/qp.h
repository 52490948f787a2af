/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A QP's life. This is all that the verbs know of one. Calls sleep unless they say not. */
#ifndef RXE_QP_QP_H
#define RXE_QP_QP_H

#include "qp/table.h"
#include "queue/cq.h"
#include "queue/recv.h"
#include "queue/send.h"

/* The queues stay the caller's, and must outlive the QP. */
struct rxe_qp_parts {
	struct ib_qp *ibqp;
	struct rxe_send_queue *send_queue;
	struct rxe_recv_queue *recv_queue;
	struct rxe_cq *send_cq, *recv_cq;
};

/* Numbers @parts->ibqp, and packets find it at once. -ENOMEM; -EEXIST for a second QP1. */
struct rxe_qp *rxe_qp_create(struct rxe_qp_table *table, const struct rxe_qp_parts *parts);
/* -EBUSY if it is in a multicast group. On return it no longer touches its queues. */
int rxe_qp_destroy(struct rxe_qp *qp);

/*
 * The values in @attr are within the device's limits, and @path stands for its
 * address. -EINVAL if the state does not allow it, or -ENOMEM; then nothing changes.
 */
int rxe_qp_modify(struct rxe_qp *qp, const struct ib_qp_attr *attr, int mask,
		  const struct rxe_path *path);
/* Fills in all but the capacities. */
void rxe_qp_query(struct rxe_qp *qp, struct ib_qp_attr *attr);

/* What "rdma resource" shows beyond the attributes. */
struct rxe_qp_summary {
	bool is_aimed;		/* it has the two addresses */
	struct in6_addr source, destination;
	u32 mtu, access;
	bool shows_cause;	/* the current process may know it */
	u16 cause;		/* of its failure, or else of its latest incident */
};

void rxe_qp_summarise(struct rxe_qp *qp, struct rxe_qp_summary *summary);

/* A user has filled the send queue. -EINVAL before RTS, and the requests are discarded. */
int rxe_qp_ring_doorbell(struct rxe_qp *qp);

/* For a kernel consumer that posts. These work in any context. */
/* Reports that the QP refuses @verb, and returns @err. */
__cold int rxe_qp_refuse(struct rxe_qp *qp, enum rxe_op verb, int err, struct rxe_facts *facts);
enum ib_qp_state rxe_qp_state(const struct rxe_qp *qp);
void rxe_qp_sends_posted(struct rxe_qp *qp);
void rxe_qp_recvs_posted(struct rxe_qp *qp);

#endif
