// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The verbs of a QP: they check what they are given, and make its queues. */
#include <linux/inet.h>
#include <rdma/rdma_netlink.h>

#include "verbs/objects.h"
#include "verbs/ring.h"

#define MAX_TIMER_CODE 31

static int check_init_attr(const struct rxe_call *call, const struct ib_qp_init_attr *init,
			   const struct rxe_limits *limits)
{
	const struct ib_qp_cap *cap = &init->cap;
	bool receives = !init->srq;

	if (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UC &&
	    init->qp_type != IB_QPT_UD && (init->qp_type != IB_QPT_GSI || call->is_user))
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, init->qp_type));
	if (init->create_flags)
		return rxe_refuse(call, -EOPNOTSUPP, RXE_FACTS(unsupported, init->create_flags));
	if (!init->send_cq || !init->recv_cq)
		return rxe_refuse_if(call, -EINVAL);
	return rxe_check_limit(call, RXE_LIMIT_WR, max(cap->max_send_wr, receives * cap->max_recv_wr),
			       0, limits->wr) ?:
	       rxe_check_limit(call, RXE_LIMIT_SGE,
			       max(cap->max_send_sge, receives * cap->max_recv_sge), 0, limits->sge) ?:
	       rxe_check_limit(call, RXE_LIMIT_INLINE, cap->max_inline_data, 0, limits->inline_bytes);
}

static int create_send_queue(struct rxe_send_queue *queue, struct ib_qp_init_attr *init,
			     const struct rxe_limits *limits, struct ib_udata *udata,
			     struct mminfo *info)
{
	u8 service = init->qp_type == IB_QPT_RC ? RXE_RC :
		     init->qp_type == IB_QPT_UC ? RXE_UC : RXE_UD;
	struct ib_qp_cap *cap = &init->cap;
	/* SGEs and inline data share a slot's tail. ATOMIC WRITE needs it even if neither does. */
	u32 sges = max3(cap->max_send_sge, 1u,
			DIV_ROUND_UP(cap->max_inline_data, (u32)sizeof(struct rxe_sge)));
	int err;

	cap->max_send_sge = min(sges, limits->sge);
	cap->max_inline_data = min_t(u32, sges * sizeof(struct rxe_sge), limits->inline_bytes);
	spin_lock_init(&queue->posting);
	queue->limits = (struct rxe_wr_limits){ service, !udata, cap->max_send_sge,
						cap->max_inline_data };
	queue->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	err = rxe_ring_create(&queue->ring, cap->max_send_wr,
			      sizeof(struct rxe_send_wqe) + sges * sizeof(struct rxe_sge), udata,
			      info);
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
	const struct rxe_call *call = RXE_CALL(ibqp->device, create_qp, udata);
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	struct rxe_limits limits = rxe_limits_of(call);
	struct rxe_create_qp_resp response = {};
	int err = check_init_attr(call, init, &limits) ?: rxe_admit(call, RXE_OBJECT_QP);

	if (err)
		return err;
	mutex_init(&vqp->querying);
	err = create_send_queue(&vqp->send_queue, init, &limits, udata, &response.sq_mi) ?:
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
	return rxe_refuse_if(call, err);
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);

	guard(mutex)(&vqp->querying);
	if (rxe_qp_destroy(vqp->qp))
		return rxe_qp_refuse(vqp->qp, RXE_OP_destroy_qp, -EBUSY, RXE_FACTS(in_use));
	vqp->qp = NULL;
	free_queues(vqp);
	return 0;
}

static struct rxe_call call_on(struct ib_qp *ibqp, enum rxe_op verb)
{
	return (struct rxe_call){ ibqp->device, verb, !to_rxe_verbs_qp(ibqp)->send_queue.limits.kernel,
				  ibqp->qp_num };
}

static int check_attr(const struct rxe_call *call, const struct ib_qp_attr *attr, int mask)
{
	const struct {
		int bit;
		u32 value, least, most;
	} codes[] = {
		{ IB_QP_PKEY_INDEX, attr->pkey_index, 0, 0 },
		{ IB_QP_PATH_MTU, attr->path_mtu, IB_MTU_256, IB_MTU_4096 },
		{ IB_QP_TIMEOUT, attr->timeout, 0, MAX_TIMER_CODE },
		{ IB_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, MAX_TIMER_CODE },
	};
	u32 credits = max(mask & IB_QP_MAX_QP_RD_ATOMIC ? attr->max_rd_atomic : 0,
			  mask & IB_QP_MAX_DEST_RD_ATOMIC ? attr->max_dest_rd_atomic : 0);

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return rxe_refuse(call, -EOPNOTSUPP,
				  RXE_FACTS(unsupported, (u32)mask & ~IB_QP_ATTR_STANDARD_BITS));
	for (int i = 0; i < ARRAY_SIZE(codes); i++)
		if (mask & codes[i].bit &&
		    (codes[i].value < codes[i].least || codes[i].value > codes[i].most))
			return rxe_refuse(call, -EINVAL,
					  RXE_FACTS(bad_attribute, codes[i].bit, codes[i].value));
	return rxe_check_limit(call, RXE_LIMIT_RD_ATOMIC, credits, 0, rxe_limits_of(call).rd_atomic);
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct rxe_call call = call_on(ibqp, RXE_OP_modify_qp);
	/* No program could cope if it were unable to stop its QP, so no fault fails that. */
	bool stops = mask & IB_QP_STATE &&
		     (attr->qp_state == IB_QPS_ERR || attr->qp_state == IB_QPS_RESET);
	struct rxe_path path;

	return check_attr(&call, attr, mask) ?:
	       (mask & IB_QP_AV ? rxe_path_from_attr(&call, &attr->ah_attr, &path) : 0) ?:
	       (stops ? 0 : rxe_check_orders(&call)) ?:
	       rxe_qp_modify(to_rxe_verbs_qp(ibqp)->qp, attr, mask, &path);
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);

	guard(mutex)(&vqp->querying);
	/* An error would end the whole listing of 'rdma resource show'. */
	if (!vqp->qp) {
		*attr = (struct ib_qp_attr){ .qp_state = IB_QPS_ERR };
		*init = (struct ib_qp_init_attr){};
		return 0;
	}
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

static int put_address(struct sk_buff *msg, const char *name, const struct in6_addr *ip)
{
	char text[INET6_ADDRSTRLEN];

	if (ipv6_addr_v4mapped(ip))
		snprintf(text, sizeof(text), "%pI4", &ip->s6_addr32[3]);
	else
		snprintf(text, sizeof(text), "%pI6c", ip);
	return rdma_nl_put_driver_string(msg, name, text);
}

static int put_rights(struct sk_buff *msg, u32 access)
{
	char text[64];

	snprintf(text, sizeof(text), "%s%s%s%s%s", access & IB_ACCESS_REMOTE_WRITE ? ",write" : "",
		 access & IB_ACCESS_REMOTE_READ ? ",read" : "",
		 access & IB_ACCESS_REMOTE_ATOMIC ? ",atomic" : "",
		 access & RDMA_ACCESS_FLUSH_GLOBAL ? ",flush-global" : "",
		 access & RDMA_ACCESS_FLUSH_PERSISTENT ? ",flush-persistent" : "");
	return rdma_nl_put_driver_string(msg, "rights", text[0] ? text + 1 : "none");
}

/* For "rdma resource show qp -dd", which any user may run. */
static int fill_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	struct rxe_qp_summary qp;
	struct nlattr *table;

	guard(mutex)(&vqp->querying);
	if (!vqp->qp)
		return 0;
	rxe_qp_summarise(vqp->qp, &qp);
	table = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);
	if (!table)
		return -EMSGSIZE;
	if ((qp.is_aimed && (put_address(msg, "source", &qp.source) ||
			     put_address(msg, "destination", &qp.destination))) ||
	    rdma_nl_put_driver_u32(msg, "mtu", qp.mtu) || put_rights(msg, qp.access) ||
	    (qp.shows_cause &&
	     rdma_nl_put_driver_string(msg, "last_cause",
				       qp.cause ? rxe_cause_name(qp.cause) : "none"))) {
		nla_nest_cancel(msg, table);
		return -EMSGSIZE;
	}
	nla_nest_end(msg, table);
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_call call = call_on(ibqp, RXE_OP_attach_mcast);

	return rxe_check_orders(&call) ?:
	       rxe_refuse_if(&call, rxe_qp_join(to_rxe_verbs_qp(ibqp)->qp, (struct in6_addr *)gid));
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	struct rxe_call call = call_on(ibqp, RXE_OP_detach_mcast);

	return rxe_refuse_if(&call, rxe_qp_leave(to_rxe_verbs_qp(ibqp)->qp, (struct in6_addr *)gid));
}

const struct ib_device_ops rxe_qp_ops = {
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.fill_res_qp_entry = fill_qp_entry,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, rxe_verbs_qp, ibqp),
};
