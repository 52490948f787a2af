// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From the send queue to the wire. */
#include <rdma/ib_cache.h>

#include "mem/access.h"
#include "transport/qp.h"

#define ACK_INTERVAL		64
/* Small requests are not worth a larger buffer, which may stay mostly empty. */
#define SMALL_BATCH_BYTES	SZ_8K
#define QKEY_FROM_QP		BIT(31)

/* A provider that predates numbered handles puts the address in each slot. */
static int path_from_slot(struct rxe_qp *qp, const struct rxe_send_wqe *slot, struct rxe_path *path)
{
	struct rxe_global_route given;
	struct ib_global_route grh;
	int err;

	memcpy(&given, &slot->wr.wr.ud.av.grh, sizeof(given));
	grh = (struct ib_global_route){
		.sgid_attr = rdma_get_gid_attr(qp->ibqp->device, 1, given.sgid_index),
		.flow_label = given.flow_label,
		.hop_limit = given.hop_limit,
		.traffic_class = given.traffic_class,
	};
	if (IS_ERR(grh.sgid_attr))
		return -EINVAL;
	memcpy(&grh.dgid, &given.dgid, sizeof(grh.dgid));
	err = rxe_port_path(qp->port, &grh, path);
	rdma_put_gid_attr(grh.sgid_attr);
	return err;
}

static bool address_datagram(struct rxe_qp *qp, struct rxe_work *work,
			     const struct rxe_send_wqe *slot)
{
	struct rxe_handle *handle;

	if (!work->wr.ud.ah_num)
		return !path_from_slot(qp, slot, &work->path);
	handle = xa_load(&qp->port->handles, work->wr.ud.ah_num);
	/* The core sends its own datagrams with handles of any PD. */
	if (!handle || (handle->pd != qp->ibqp->pd && !qp->is_gsi))
		return false;
	work->path = handle->path;
	return true;
}

static u32 psns_taken(struct rxe_qp *qp, const struct rxe_wr *wr)
{
	if (wr->kind == RXE_KIND_NONE)
		return 0;
	/* A datagram beyond the MTU is not sent, and is no error (IBA C10-93.1.1). */
	if (qp->service == RXE_UD)
		return wr->length <= ib_mtu_enum_to_int(rxe_port_mtu(qp->port));
	return wr->kind == RXE_KIND_FLUSH ? 1 : rxe_psn_count(wr->length, qp->mtu_shift);
}

static u32 unfetched(struct rxe_requester *req)
{
	/* However the producer index is set, no more than the capacity is held. */
	return min(rxe_ring_filled_from(&req->ring, req->ring.consumed + req->fetched),
		   req->ring.mask - req->fetched);
}

struct rxe_work *rxe_fetch_work(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;
	const struct rxe_send_wqe *slot;
	enum rxe_wr_error error;
	struct rxe_work *work;
	struct rxe_wr wr;

	if (!unfetched(req))
		return NULL;
	slot = rxe_ring_slot(&req->ring, req->ring.consumed + req->fetched);
	error = rxe_wr_decode(&wr, slot, &req->limits);
	work = kmalloc(sizeof(*work) + rxe_wr_data_size(&wr), GFP_ATOMIC | __GFP_NOWARN);
	if (!work) {
		rxe_pause(req, 1);
		return NULL;
	}
	work->wr = wr;
	error = error ?: rxe_wr_decode_data(&work->wr, slot, work->data);
	if (!error && qp->service == RXE_UD && !address_datagram(qp, work, slot))
		error = RXE_WR_BAD_OPERATION;

	work->started = false;
	work->status = IB_WC_SUCCESS;
	work->psn = req->assigned;
	if (error)
		work->status = error == RXE_WR_BAD_LENGTH ? IB_WC_LOC_LEN_ERR : IB_WC_LOC_QP_OP_ERR;
	else
		req->assigned += psns_taken(qp, &work->wr);
	work->end = req->assigned;
	list_add_tail(&work->node, &req->works);
	req->fetched++;
	return work;
}

void rxe_rewind(struct rxe_requester *req, u32 psn)
{
	struct rxe_work *work = rxe_oldest_work(req);

	while (work && work->started && !rxe_psn_before(psn, work->end))
		work = rxe_work_after(req, work);
	req->next = work;
	req->cursor = psn;
}

void rxe_pause(struct rxe_requester *req, unsigned long delay)
{
	req->paused = true;
	req->resume_at = jiffies + delay;
}

static enum ib_wc_status change_key(struct rxe_accessor *mem, const struct rxe_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_LOCAL_INV:
		return rxe_key_invalidate(mem, wr->immediate) ? IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;
	case IB_WR_BIND_MW:
		return rxe_key_bind(mem, wr) ? IB_WC_MW_BIND_ERR : IB_WC_SUCCESS;
	case RXE_WR_FAST_REGISTER:
		return rxe_key_fast_register(mem, wr) ? IB_WC_LOC_QP_OP_ERR : IB_WC_SUCCESS;
	default:
		return IB_WC_SUCCESS;
	}
}

static bool start(struct rxe_qp *qp, struct rxe_work *work)
{
	struct rxe_requester *req = &qp->requester;
	bool local = work->wr.kind == RXE_KIND_NONE;

	if (READ_ONCE(qp->state) != IB_QPS_RTS)
		return false;
	if (work->wr.flags & RXE_SEND_FENCE && (local ? req->unacked != req->sent : req->credits_used))
		return false;
	if (local)
		work->status = change_key(&req->engine.mem, &work->wr);
	work->started = true;
	return !work->status;
}

/* Describes the packet at the cursor, and returns how many PSNs it takes. */
static u32 describe(struct rxe_qp *qp, const struct rxe_work *work, struct rxe_packet *pkt)
{
	const struct rxe_requester *req = &qp->requester;
	const struct rxe_wr *wr = &work->wr;
	u32 index = req->cursor - work->psn, left = work->end - req->cursor;
	u32 offset = index << qp->mtu_shift;
	u8 operation = wr->operation;
	u32 psns = 1;

	pkt->qpn = qp->dest_qpn;
	pkt->psn = req->cursor;
	pkt->va = wr->remote.va + offset;
	pkt->rkey = wr->remote.rkey;
	pkt->length = wr->length;
	pkt->immediate = wr->immediate;
	pkt->payload_size = 0;

	switch (wr->kind) {
	case RXE_KIND_READ:
		psns = min(left, RXE_READ_PART - index % RXE_READ_PART);
		pkt->length = min(wr->length - offset, psns << qp->mtu_shift);
		break;
	case RXE_KIND_ATOMIC:
		pkt->swap_add = wr->remote.swap_add;
		pkt->compare = wr->remote.compare;
		break;
	case RXE_KIND_FLUSH:
		pkt->placement = wr->placement;
		pkt->selectivity = wr->selectivity;
		pkt->standard_icrc = req->standard_flush_icrc;
		break;
	default:
		operation = rxe_operation_at(operation, !index, left == 1);
		pkt->payload_size = left == 1 ? wr->length - offset : rxe_qp_mtu(qp);
	}

	pkt->opcode = qp->service | operation;
	pkt->solicited = left == 1 && wr->flags & RXE_SEND_SOLICITED &&
			 (wr->kind == RXE_KIND_SEND || rxe_opcodes[pkt->opcode].traits & RXE_IMM);
	pkt->ack_request = qp->service == RXE_RC &&
			   (left == psns || (index + 1) % ACK_INTERVAL == 0 ||
			    req->cursor + 1 - req->unacked >= rxe_window(req));
	return psns;
}

static void aim_datagram(struct rxe_qp *qp, const struct rxe_work *work, struct rxe_packet *pkt)
{
	pkt->qpn = work->wr.ud.qpn;
	pkt->src_qpn = qp->ibqp->qp_num;
	pkt->qkey = work->wr.ud.qkey & QKEY_FROM_QP ? qp->qkey : work->wr.ud.qkey;
	if (pkt->qpn == RXE_GSI_QPN && qp->is_gsi)
		pkt->qkey = RXE_GSI_QKEY;
	rxe_sender_aim(&qp->requester.engine.sender, &work->path,
		       rdma_get_udp_sport(work->path.flow_label, pkt->src_qpn, RXE_24_BITS));
}

/* How many packets could follow this one in a batch; below 0, it must go alone. */
static int followers(struct rxe_qp *qp, const struct rxe_work *work, const struct rxe_packet *pkt)
{
	struct rxe_requester *req = &qp->requester;
	u16 traits = rxe_opcodes[pkt->opcode].traits;

	/* If batches are what gets lost, a retransmission has to get through. */
	if (req->cursor != req->sent || req->batch_timeouts >= RXE_MAX_BATCH_TIMEOUTS ||
	    qp->service == RXE_UD)
		return -1;
	if (rxe_sender_has_room(&req->engine.sender, pkt))
		return 0;
	if (traits & RXE_LAST)
		return min(unfetched(req), SMALL_BATCH_BYTES / rxe_packet_size(pkt) + 1);
	return traits & RXE_RETH ? 1 : work->end - req->cursor;
}

static bool fill(struct rxe_qp *qp, struct rxe_work *work, u8 *payload, u32 size)
{
	struct rxe_engine *engine = &qp->requester.engine;
	u32 offset = (qp->requester.cursor - work->psn) << qp->mtu_shift;
	int err;

	if (work->wr.flags & RXE_SEND_INLINE) {
		memcpy(payload, work->data + offset, size);
		return true;
	}
	err = rxe_mem_gather(&engine->mem, work->sges, offset, payload, size);
	if (unlikely(err) && (err != -EAGAIN || rxe_job_fault(engine, &engine->mem) != -EAGAIN))
		work->status = IB_WC_LOC_PROT_ERR;
	return !err;
}

static bool send_packet(struct rxe_qp *qp, struct rxe_work *work)
{
	struct rxe_requester *req = &qp->requester;
	bool needs_credit = req->cursor == req->sent && rxe_kind_takes_credit(work->wr.kind);
	struct rxe_packet pkt;
	u8 *payload;
	u32 psns;

	if ((qp->service == RXE_RC && req->cursor - req->unacked >= rxe_window(req)) ||
	    (needs_credit && req->credits_used >= req->credits))
		return false;
	psns = describe(qp, work, &pkt);
	if (qp->service == RXE_UD)
		aim_datagram(qp, work, &pkt);
	payload = rxe_sender_begin(&req->engine.sender, &pkt, followers(qp, work, &pkt));
	if (!payload || (pkt.payload_size && !fill(qp, work, payload, pkt.payload_size)))
		return false;
	rxe_sender_commit(&req->engine.sender, &pkt);

	if (req->sent == req->unacked)
		req->deadline = jiffies + req->timeout;
	if (req->cursor == req->sent)
		req->sent += psns;
	else
		rxe_qp_count(qp, retransmits);
	req->cursor += psns;
	req->credits_used += needs_credit;
	return true;
}

void rxe_send_requests(struct rxe_qp *qp)
{
	struct rxe_requester *req = &qp->requester;

	for (; req->engine.budget > 0; req->engine.budget--) {
		struct rxe_work *work = req->next ?: rxe_fetch_work(qp);

		req->next = work;
		if (!work || work->status || (!work->started && !start(qp, work)))
			break;
		if (req->cursor != work->end && !send_packet(qp, work))
			break;
		if (req->cursor == work->end)
			req->next = rxe_work_after(req, work);
	}
	rxe_sender_flush(&req->engine.sender);
}
