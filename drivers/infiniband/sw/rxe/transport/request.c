// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From work requests to packets. */
#include "mem/access.h"
#include "transport/qp.h"

#define ACK_INTERVAL		64
/* Small requests are not worth a larger buffer, which may stay mostly empty. */
#define SMALL_BATCH_BYTES	SZ_8K
#define QKEY_FROM_QP		BIT(31)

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
	u32 room = qp->service == RXE_RC ? rxe_window(req) - (req->cursor - req->unacked) : U32_MAX;
	u8 operation = wr->operation;
	u32 psns = 1;

	pkt->qpn = qp->dest_qpn;
	pkt->psn = req->cursor;
	pkt->va = wr->remote.va + offset;
	pkt->rkey = wr->remote.rkey;
	pkt->length = wr->length;
	pkt->immediate = wr->immediate;
	pkt->payload_size = 0;
	pkt->count = 1;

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
		pkt->standard_icrc = req->form.belief != RXE_FORM_UNKNOWN;
		break;
	default:
		operation = rxe_operation_at(operation, !index, left == 1);
		pkt->payload_size = left == 1 ? wr->length - offset : rxe_qp_mtu(qp);
		if (index && left > 2 && !(wr->flags & RXE_SEND_INLINE))
			pkt->count = min3(left - 1, max(room - 1, 1u),
					  ACK_INTERVAL - (index - 1) % ACK_INTERVAL);
	}

	pkt->opcode = qp->service | operation;
	pkt->solicited = left == 1 && wr->flags & RXE_SEND_SOLICITED &&
			 (wr->kind == RXE_KIND_SEND || rxe_opcodes[pkt->opcode].traits & RXE_IMM);
	/* On a slow link, the next time-out may come before any later packet that asks. */
	pkt->ack_request = qp->service == RXE_RC &&
			   (left == psns || room == 1 || (index > 1 && index % ACK_INTERVAL == 1) ||
			    (req->retries && req->cursor == req->unacked));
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
		return min(rxe_unfetched(req), SMALL_BATCH_BYTES / rxe_packet_size(pkt) + 1);
	return traits & RXE_RETH ? 1 : work->end - req->cursor;
}

static bool fill(struct rxe_qp *qp, struct rxe_work *work, const struct rxe_packet *pkt, u8 *payload)
{
	struct rxe_payloads payloads = rxe_payloads_of(pkt, payload);
	struct rxe_engine *engine = &qp->requester.engine;
	u32 offset = (qp->requester.cursor - work->psn) << qp->mtu_shift;
	int err;

	if (work->wr.flags & RXE_SEND_INLINE) {
		memcpy(payload, work->data + offset, pkt->payload_size);
		return true;
	}
	err = rxe_mem_gather(&engine->mem, work->sges, offset, &payloads, rxe_payloads_size(pkt));
	if (unlikely(err) && (err != -EAGAIN || rxe_job_fault(&engine->job, &engine->mem) != -EAGAIN))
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
	if (!payload || (pkt.payload_size && !fill(qp, work, &pkt, payload)))
		return false;
	rxe_sender_commit(&req->engine.sender, &pkt);
	if (pkt.opcode == RXE_FLUSH && unlikely(req->form.belief != RXE_FORM_STANDARD))
		rxe_form_flush_sent(qp, work, &pkt);
	psns += pkt.count - 1;
	req->engine.budget -= pkt.count - 1;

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
