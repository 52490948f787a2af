// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A QP's state machine and attributes. */
#include "verbs/objects.h"

#define MAX_TIMER_CODE	31
#define MAX_RETRIES	7
#define TIMEOUT_UNIT_NS	4096ull

static const char *objection(const struct ib_qp_attr *attr, int mask)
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

static void record(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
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

/* At least one whole tick passes before a timer set for this many fires. */
static unsigned long timeout_in_jiffies(u8 code)
{
	return code ? nsecs_to_jiffies(TIMEOUT_UNIT_NS << code) + 2 : 0;
}

static void configure(struct rxe_qp *qp, const struct ib_qp_attr *attr)
{
	struct rxe_requester *req = &qp->requester;

	qp->access = attr->qp_access_flags;
	qp->qkey = attr->qkey;
	qp->dest_qpn = attr->dest_qp_num & RXE_24_BITS;
	if (attr->path_mtu)
		qp->mtu_shift = ilog2(ib_mtu_enum_to_int(attr->path_mtu));
	qp->responder.rnr_timer = attr->min_rnr_timer;
	req->timeout = timeout_in_jiffies(attr->timeout);
	req->retry_limit = min_t(u8, attr->retry_cnt, MAX_RETRIES);
	req->rnr_limit = min_t(u8, attr->rnr_retry, MAX_RETRIES);
	/* With none, a request would wait for ever. Let the responder refuse it. */
	req->credits = attr->max_rd_atomic ?: 1;
}

/* The newest records move to the new table, since their duplicates may yet come. */
static int set_depth(struct rxe_responder *resp, u8 depth)
{
	struct rxe_replay *replays = kcalloc(depth, sizeof(*replays), GFP_KERNEL_ACCOUNT);

	if (!replays)
		return -ENOMEM;
	for (unsigned int age = 1; age <= min(depth, resp->depth); age++)
		replays[depth - age] =
			resp->replays[(resp->next_replay + resp->depth - age) % resp->depth];
	kfree(resp->replays);
	resp->replays = replays;
	resp->depth = depth;
	resp->next_replay = 0;
	return 0;
}

/* The engines are stopped. Nothing changes unless all can. */
static int apply(struct rxe_verbs_qp *vqp, const struct ib_qp_attr *attr, int mask,
		 const struct rxe_path *path)
{
	struct rxe_qp *qp = vqp->qp;
	enum ib_qp_state from = qp->state, to = mask & IB_QP_STATE ? attr->qp_state : from;

	if ((mask & IB_QP_CUR_STATE && attr->cur_qp_state != from) ||
	    !ib_modify_qp_is_ok(from, to, vqp->ibqp.qp_type, mask))
		return rxe_refuse(vqp->ibqp.device, -EINVAL, "no such transition");
	if (from == IB_QPS_SQD && to == IB_QPS_SQD && qp->requester.draining)
		return rxe_refuse(vqp->ibqp.device, -EINVAL, "the send queue is still draining");
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC && set_depth(&qp->responder, attr->max_dest_rd_atomic))
		return -ENOMEM;

	if (to == IB_QPS_RESET) {
		rxe_qp_reset(qp);
		vqp->attr = (struct ib_qp_attr){ .cap = vqp->attr.cap };
	}
	record(&vqp->attr, attr, mask);
	configure(qp, &vqp->attr);
	if (mask & IB_QP_AV) {
		qp->path = *path;
		rxe_qp_aim(qp);
	}
	if (mask & IB_QP_RQ_PSN)
		qp->responder.psn = attr->rq_psn & RXE_24_BITS;
	if (mask & IB_QP_SQ_PSN)
		rxe_requester_set_psn(&qp->requester, attr->sq_psn & RXE_24_BITS);
	qp->requester.draining = from == IB_QPS_RTS && to == IB_QPS_SQD;
	qp->requester.report_drained = mask & IB_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify;
	WRITE_ONCE(qp->state, to);
	return 0;
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	const char *reason = objection(attr, mask);
	struct rxe_path path;
	int err;

	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return rxe_refuse(ibqp->device, -EOPNOTSUPP, "unknown attribute");
	if (reason)
		return rxe_refuse(ibqp->device, -EINVAL, reason);
	if (mask & IB_QP_AV && rxe_path_from_attr(ibqp->device, &attr->ah_attr, &path))
		return -EINVAL;

	guard(mutex)(&vqp->lock);
	/* Requests that a doorbell has held back were posted before this change. */
	if (READ_ONCE(vqp->qp->requester.doorbell.held))
		rxe_engine_kick(&vqp->qp->requester.engine);
	rxe_qp_stop(vqp->qp);
	err = apply(vqp, attr, mask, &path);
	rxe_qp_start(vqp->qp);
	return err;
}

static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct rxe_verbs_qp *vqp = to_rxe_verbs_qp(ibqp);
	struct rxe_qp *qp = vqp->qp;

	guard(mutex)(&vqp->lock);
	*attr = vqp->attr;
	attr->qp_state = READ_ONCE(qp->state);
	attr->cur_qp_state = attr->qp_state;
	attr->sq_draining = attr->qp_state == IB_QPS_SQD && READ_ONCE(qp->requester.draining);
	attr->sq_psn = READ_ONCE(qp->requester.sent) & RXE_24_BITS;
	attr->rq_psn = READ_ONCE(qp->responder.psn) & RXE_24_BITS;
	*init = (struct ib_qp_init_attr){
		.event_handler = ibqp->event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = attr->cap,
		.sq_sig_type = qp->requester.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = 1,
	};
	return 0;
}

const struct ib_device_ops rxe_qp_state_ops = {
	.modify_qp = modify_qp,
	.query_qp = query_qp,
};
