// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Creating and destroying QPs. */
#include "verbs/objects.h"
#include "verbs/ring.h"

static int check(struct ib_device *ibdev, const struct ib_qp_init_attr *init, bool user)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UC &&
	    init->qp_type != IB_QPT_UD && (init->qp_type != IB_QPT_GSI || user))
		return rxe_refuse(ibdev, -EOPNOTSUPP, "only RC, UC and UD are supported");
	if (init->create_flags)
		return rxe_refuse(ibdev, -EOPNOTSUPP, "no creation flag is supported");
	if (!init->send_cq || !init->recv_cq)
		return rxe_refuse(ibdev, -EINVAL, "a CQ is missing");
	if (cap->max_send_wr > RXE_MAX_WR || cap->max_send_sge > RXE_MAX_SGE ||
	    cap->max_inline_data > RXE_MAX_INLINE ||
	    (!init->srq && (cap->max_recv_wr > RXE_MAX_WR || cap->max_recv_sge > RXE_MAX_SGE)))
		return rxe_refuse(ibdev, -EINVAL, "beyond the device's limits");
	return 0;
}

static int create_send_queue(struct rxe_qp *qp, struct ib_qp_init_attr *init,
			     struct ib_udata *udata, struct mminfo *info)
{
	struct rxe_requester *req = &qp->requester;
	struct ib_qp_cap *cap = &init->cap;
	/* SGEs and inline data share a slot's tail. ATOMIC WRITE needs it even if neither does. */
	u32 sges = max3(cap->max_send_sge, 1u,
			DIV_ROUND_UP(cap->max_inline_data, (u32)sizeof(struct rxe_sge)));
	int err;

	cap->max_send_sge = sges;
	cap->max_inline_data = sges * sizeof(struct rxe_sge);
	req->limits = (struct rxe_wr_limits){ qp->service, !udata, sges, cap->max_inline_data };
	req->cq = to_rxe_cq(init->send_cq);
	req->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	err = rxe_ring_create(&req->ring, cap->max_send_wr,
			      sizeof(struct rxe_send_wqe) + cap->max_inline_data, udata, info);
	cap->max_send_wr = req->ring.mask;
	return err;
}

static int create_recv_queue(struct rxe_verbs_qp *vqp, struct ib_qp_init_attr *init,
			     struct ib_udata *udata, struct mminfo *info)
{
	struct rxe_responder *resp = &vqp->qp->responder;
	struct rxe_recv_queue *queue = &vqp->own_queue;
	int err = 0;

	if (!init->srq) {
		spin_lock_init(&queue->lock);
		queue->max_sge = init->cap.max_recv_sge;
		err = rxe_ring_create(&queue->ring, init->cap.max_recv_wr,
				      rxe_recv_slot_size(queue->max_sge), udata, info);
	}
	init->cap.max_recv_wr = queue->ring.mask;
	init->cap.max_recv_sge = queue->max_sge;

	resp->queue = init->srq ? &to_rxe_srq(init->srq)->queue : queue;
	resp->cq = to_rxe_cq(init->recv_cq);
	resp->recv = kzalloc(struct_size(resp->recv, sges, resp->queue->max_sge),
			     GFP_KERNEL_ACCOUNT);
	return resp->recv ? err : -ENOMEM;
}

static int find_workers(struct rxe_qp *qp, bool user)
{
	qp->workers = user ? rxe_workers_get() : NULL;
	return user && !qp->workers ? -ENOMEM : 0;
}

/* From here on, packets can find it. */
static int publish(struct rxe_qp *qp)
{
	int err;

	do {
		qp->number.value = qp->is_gsi ? RXE_GSI_QPN : rxe_number_draw();
		qp->ibqp->qp_num = qp->number.value;
		rxe_qp_init(qp);
		err = rxe_number_add(&qp->port->qps, &qp->number);
	} while (err == -EEXIST && !qp->is_gsi);
	return err;
}

static void free_qp(struct rxe_verbs_qp *vqp)
{
	struct rxe_qp *qp = vqp->qp;

	rxe_ring_destroy(&vqp->own_queue.ring);
	rxe_ring_destroy(&qp->requester.ring);
	kfree(qp->responder.recv);
	if (qp->workers)
		rxe_workers_put(qp->workers);
	kfree_rcu(qp, rcu);
	rxe_dismiss(vqp->ibqp.device, RXE_OBJECT_QP);
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	struct rxe_create_qp_resp response = {};
	struct rxe_qp *qp;
	int err = check(ibqp->device, init, udata);

	if (err)
		return err;
	qp = kzalloc(sizeof(*qp), GFP_KERNEL_ACCOUNT);
	if (!qp || !rxe_admit(ibqp->device, RXE_OBJECT_QP)) {
		kfree(qp);
		return -ENOMEM;
	}
	vqp->qp = qp;
	spin_lock_init(&vqp->posting);
	mutex_init(&vqp->lock);
	qp->ibqp = ibqp;
	qp->port = rxe_port_of(ibqp->device);
	qp->is_gsi = init->qp_type == IB_QPT_GSI;
	qp->service = init->qp_type == IB_QPT_RC ? RXE_RC :
		      init->qp_type == IB_QPT_UC ? RXE_UC : RXE_UD;
	qp->mtu_shift = ilog2(RXE_MAX_MTU);

	err = create_send_queue(qp, init, udata, &response.sq_mi) ?:
	      create_recv_queue(vqp, init, udata, &response.rq_mi) ?: find_workers(qp, udata) ?:
	      rxe_reply(udata, &response, sizeof(response)) ?: publish(qp);
	if (err) {
		free_qp(vqp);
		return err;
	}
	vqp->attr.cap = init->cap;
	return 0;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);

	/* Packets find the QP without a reference, so no group may outlive it. */
	if (READ_ONCE(vqp->qp->groups))
		return rxe_refuse(ibqp->device, -EBUSY, "it is in a multicast group");
	rxe_number_remove(&vqp->qp->port->qps, &vqp->qp->number);
	rxe_qp_stop(vqp->qp);
	rxe_qp_close(vqp->qp);
	free_qp(vqp);
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_qp *qp = to_rxe_verbs_qp(ibqp)->qp;

	return rxe_port_attach(qp->port, qp, (struct in6_addr *)gid);
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_qp *qp = to_rxe_verbs_qp(ibqp)->qp;

	return rxe_port_detach(qp->port, qp, (struct in6_addr *)gid);
}

const struct ib_device_ops rxe_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, rxe_verbs_qp, ibqp),
};
