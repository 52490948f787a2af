// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The verbs of a QP: they check what they are given, and make its queues. */
#include "verbs/objects.h"
#include "verbs/ring.h"

#define MAX_TIMER_CODE 31

static int check_init_attr(struct ib_device *ibdev, const struct ib_qp_init_attr *init, bool user)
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

static int create_send_queue(struct rxe_send_queue *queue, struct ib_qp_init_attr *init,
			     struct ib_udata *udata, struct mminfo *info)
{
	u8 service = init->qp_type == IB_QPT_RC ? RXE_RC :
		     init->qp_type == IB_QPT_UC ? RXE_UC : RXE_UD;
	struct ib_qp_cap *cap = &init->cap;
	/* SGEs and inline data share a slot's tail. ATOMIC WRITE needs it even if neither does. */
	u32 sges = max3(cap->max_send_sge, 1u,
			DIV_ROUND_UP(cap->max_inline_data, (u32)sizeof(struct rxe_sge)));
	int err;

	cap->max_send_sge = sges;
	cap->max_inline_data = sges * sizeof(struct rxe_sge);
	spin_lock_init(&queue->posting);
	queue->limits = (struct rxe_wr_limits){ service, !udata, sges, cap->max_inline_data };
	queue->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	err = rxe_ring_create(&queue->ring, cap->max_send_wr,
			      sizeof(struct rxe_send_wqe) + cap->max_inline_data, udata, info);
	cap->max_send_wr = queue->ring.mask;
	return err;
}

static int create_recv_queue(struct rxe_recv_queue *queue, struct ib_qp_init_attr *init,
			     struct ib_udata *udata, struct mminfo *info)
{
	int err = 0;

	if (!init->srq) {
		spin_lock_init(&queue->lock);
		queue->max_sge = init->cap.max_recv_sge;
		err = rxe_ring_create(&queue->ring, init->cap.max_recv_wr,
				      rxe_recv_slot_size(queue->max_sge), udata, info);
	}
	init->cap.max_recv_wr = queue->ring.mask;
	init->cap.max_recv_sge = queue->max_sge;
	return err;
}

static void free_queues(struct rxe_verbs_qp *vqp)
{
	rxe_ring_destroy(&vqp->own_queue.ring);
	rxe_ring_destroy(&vqp->send_queue.ring);
	rxe_dismiss(vqp->ibqp.device, RXE_OBJECT_QP);
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	struct rxe_create_qp_resp response = {};
	int err = check_init_attr(ibqp->device, init, udata);

	if (err)
		return err;
	if (!rxe_admit(ibqp->device, RXE_OBJECT_QP))
		return -ENOMEM;
	err = create_send_queue(&vqp->send_queue, init, udata, &response.sq_mi) ?:
	      create_recv_queue(&vqp->own_queue, init, udata, &response.rq_mi) ?:
	      rxe_reply(udata, &response, sizeof(response));
	if (!err) {
		struct rxe_qp_parts parts = {
			.ibqp = ibqp,
			.send_queue = &vqp->send_queue,
			.recv_queue = init->srq ? &to_rxe_srq(init->srq)->queue : &vqp->own_queue,
			.send_cq = to_rxe_cq(init->send_cq),
			.recv_cq = to_rxe_cq(init->recv_cq),
		};

		vqp->cap = init->cap;
		vqp->qp = rxe_qp_create(&to_rxe_device(ibqp->device)->qps, &parts);
		err = PTR_ERR_OR_ZERO(vqp->qp);
	}
	if (err)
		free_queues(vqp);
	return err;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	if (rxe_qp_destroy(to_rxe_verbs_qp(ibqp)->qp))
		return rxe_refuse(ibqp->device, -EBUSY, "it is in a multicast group");
	free_queues(to_rxe_verbs_qp(ibqp));
	return 0;
}

static const char *find_objection(const struct ib_qp_attr *attr, int mask)
{
	if (mask & IB_QP_PKEY_INDEX && attr->pkey_index)
		return "there is one P_Key";
	if (mask & IB_QP_PATH_MTU && (attr->path_mtu < IB_MTU_256 || attr->path_mtu > IB_MTU_4096))
		return "no such MTU";
	if ((mask & IB_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > RXE_MAX_CREDITS) ||
	    (mask & IB_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > RXE_MAX_CREDITS))
		return "beyond max_qp_rd_atom";
	if ((mask & IB_QP_TIMEOUT && attr->timeout > MAX_TIMER_CODE) ||
	    (mask & IB_QP_MIN_RNR_TIMER && attr->min_rnr_timer > MAX_TIMER_CODE))
		return "a timer's code is above 31";
	return NULL;
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	const char *reason = find_objection(attr, mask);
	struct rxe_path path;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return rxe_refuse(ibqp->device, -EOPNOTSUPP, "unknown attribute");
	if (reason)
		return rxe_refuse(ibqp->device, -EINVAL, reason);
	if (mask & IB_QP_AV && rxe_path_from_attr(ibqp->device, &attr->ah_attr, &path))
		return -EINVAL;
	return rxe_qp_modify(to_rxe_verbs_qp(ibqp)->qp, attr, mask, &path);
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);

	rxe_qp_query(vqp->qp, attr);
	attr->cap = vqp->cap;
	*init = (struct ib_qp_init_attr){
		.event_handler = ibqp->event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = vqp->cap,
		.sq_sig_type = vqp->send_queue.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = 1,
	};
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return rxe_qp_join(to_rxe_verbs_qp(ibqp)->qp, (struct in6_addr *)gid);
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return rxe_qp_leave(to_rxe_verbs_qp(ibqp)->qp, (struct in6_addr *)gid);
}

const struct ib_device_ops rxe_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, rxe_verbs_qp, ibqp),
};
