/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The objects that the RDMA core holds, where several files need to see inside. */
#ifndef RXE_VERBS_OBJECTS_H
#define RXE_VERBS_OBJECTS_H

#include "transport/qp.h"
#include "verbs/device.h"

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
	struct rxe_qp *qp;
	struct rxe_recv_queue own_queue;
	spinlock_t posting;	/* guards the send ring's producer, in the kernel */
	struct mutex lock;	/* guards the attributes, and stopping the engines */
	struct ib_qp_attr attr;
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
