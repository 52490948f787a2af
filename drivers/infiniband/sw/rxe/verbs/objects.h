/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The objects that the RDMA core holds, where several files need to see inside. */
#ifndef RXE_VERBS_OBJECTS_H
#define RXE_VERBS_OBJECTS_H

#include "mem/key.h"
#include "qp/qp.h"
#include "verbs/refuse.h"

struct rxe_ah {
	struct ib_ah ibah;
	u32 number;
	struct rdma_ah_attr attr;
};

struct rxe_srq {
	struct ib_srq ibsrq;
	struct rxe_recv_queue queue;
};

struct rxe_mr {
	struct ib_mr ibmr;
	struct rxe_key *key;
	struct rxe_region *region;
};

/* The core frees this as soon as the QP is destroyed, so the engines live apart. */
struct rxe_verbs_qp {
	struct ib_qp ibqp;
	/* Older cores may query a QP for "rdma resource" while it is being destroyed. */
	struct mutex querying;
	struct rxe_qp *qp;
	struct rxe_send_queue send_queue;
	struct rxe_recv_queue own_queue;	/* unless it has an SRQ */
	struct ib_qp_cap cap;
};

#define to_rxe_ah(ah)		container_of(ah, struct rxe_ah, ibah)
#define to_rxe_srq(srq)		container_of(srq, struct rxe_srq, ibsrq)
#define to_rxe_mr(mr)		container_of(mr, struct rxe_mr, ibmr)
#define to_rxe_verbs_qp(qp)	container_of(qp, struct rxe_verbs_qp, ibqp)

static inline size_t rxe_recv_slot_size(u32 max_sge)
{
	return sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge);
}

#endif
