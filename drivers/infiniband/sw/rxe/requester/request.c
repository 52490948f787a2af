// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* From work requests to packets. */
#include "mem/access.h"
#include "mem/explain.h"
#include "requester/internal.h"

/* A larger buffer for requests of one packet might stay mostly empty. */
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

static noinline void change_key(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_accessor *mem = &req->engine.mem;
	const struct rxe_wr *wr = &work->wr;
	struct rxe_facts facts;

	if (wr->opcode == IB_WR_LOCAL_INV && rxe_key_invalidate(mem, wr->immediate))
		rxe_explain_invalidation(mem, wr->immediate, &facts);
	else if ((wr->opcode == IB_WR_BIND_MW && rxe_key_bind(mem, wr)) ||
		 (wr->opcode == RXE_WR_FAST_REGISTER && rxe_key_fast_register(mem, wr)))
		rxe_explain_bind(mem, wr, &facts);
	else
		return;
	rxe_fail_work(req, work,
		      wr->opcode == IB_WR_BIND_MW ? IB_WC_MW_BIND_ERR : IB_WC_LOC_QP_OP_ERR, &facts);
}

static bool start_work(struct rxe_requester *req, struct rxe_work *work)
{
	bool local = work->wr.kind == RXE_KIND_NONE;

	if (READ_ONCE(req->conn->state) != IB_QPS_RTS)
		return false;
	if (work->wr.flags & RXE_SEND_FENCE && req->unacked != req->sent &&
	    (local || rxe_window_has_credits_out(&req->window)))
		return false;
	if (rxe_subject_of(req->conn) && !rxe_lab_may_start(req, work))
		return false;
	if (local)
		change_key(req, work);
	work->started = true;
	return !work->status;
}

/* Describes the packet or train at the cursor, and returns how many PSNs its first packet takes. */
static u32 describe_packet(struct rxe_requester *req, const struct rxe_work *work,
			   struct rxe_packet *pkt, u32 room)
{
	const struct rxe_connection *conn = req->conn;
	const struct rxe_wr *wr = &work->wr;
	u32 index = req->cursor - work->psn, left = work->end - req->cursor;
	u32 psns, interval, since_asking;

	pkt->opcode = conn->service | wr->operation;
	pkt->solicited = false;
	pkt->qpn = conn->dest_qpn;
	pkt->psn = req->cursor;
	pkt->va = wr->remote.va + (index << conn->mtu_shift);
	pkt->rkey = wr->remote.rkey;
	pkt->length = wr->length;
	pkt->immediate = wr->immediate;
	pkt->payload_size = 0;
	pkt->count = 1;
	psns = rxe_request_kinds[wr->kind].describe(req, work, pkt);
	/*
	 * A request with a response of its own gets that whatever AckReq says. So there the bit can
	 * tell our responder whether this QP could afford to lose a batch of responses.
	 */
	if (rxe_kind_takes_credit(wr->kind)) {
		pkt->ack_request = req->engine.sender.offload.allowed;
		return psns;
	}
	pkt->ack_request = conn->service == RXE_RC;
	if (left == psns)
		return psns;

	/* In a long message, packets 1 + n * interval ask for an ACK. */
	interval = rxe_window_ack_interval(&req->window);
	since_asking = (index - 1) & (interval - 1);
	if (pkt->payload_size && index && left > 2 && !(wr->flags & RXE_SEND_INLINE))
		pkt->count = min3(left - 1, max(room - 1, 1u), interval - since_asking);
	/* On a slow link, the next time-out may come before any later packet that asks. */
	pkt->ack_request &= room == 1 || (index > 1 && !since_asking) ||
			    (req->retries && req->cursor == req->unacked);
	return psns;
}

static void aim_datagram(struct rxe_requester *req, const struct rxe_work *work,
			 struct rxe_packet *pkt)
{
	pkt->qpn = work->wr.ud.qpn;
	pkt->src_qpn = req->conn->qpn;
	pkt->qkey = work->wr.ud.qkey & QKEY_FROM_QP ? req->conn->qkey : work->wr.ud.qkey;
	if (pkt->qpn == RXE_GSI_QPN && req->conn->is_gsi)
		pkt->qkey = RXE_GSI_QKEY;
	rxe_sender_aim(&req->engine.sender, &work->path,
		       rdma_get_udp_sport(work->path.flow_label, pkt->src_qpn, RXE_24_BITS));
}

/* Enough to fill a small buffer; or more, if the last batch had that many packets. */
static u32 likely_followers(const struct rxe_sender *sender, const struct rxe_packet *pkt)
{
	u32 few = SMALL_BATCH_BYTES / rxe_packet_size(pkt) + 1;

	return sender->count > few ? 4 * sender->count : few;
}

/* Begins the packet in a batch, which gets room for those that are likely to follow. */
static u8 *begin_request(struct rxe_requester *req, const struct rxe_work *work,
			 struct rxe_packet *pkt)
{
	struct rxe_sender *sender = &req->engine.sender;
	u16 traits = rxe_opcodes[pkt->opcode].traits;
	u32 followers;

	/* If batches are what gets lost, a retransmission has to get through. */
	if (req->cursor != req->sent || req->batch_timeouts >= RXE_MAX_BATCH_TIMEOUTS ||
	    req->conn->service == RXE_UD)
		return rxe_sender_begin_alone(sender, pkt);
	if (rxe_sender_has_room(sender, pkt))
		followers = 0;
	else if (traits & RXE_LAST)
		followers = min(rxe_unfetched(req), likely_followers(sender, pkt));
	else
		followers = traits & RXE_RETH ? 1 : work->end - req->cursor;
	return rxe_sender_begin(sender, pkt, followers);
}

static noinline __cold void fail_to_gather(struct rxe_requester *req, struct rxe_work *work, int err)
{
	struct rxe_engine *engine = &req->engine;
	struct rxe_facts facts;

	if (err == -EAGAIN)
		err = rxe_job_fault(&engine->job, &engine->mem);
	if (err == -EAGAIN)
		return;
	rxe_explain_access(&engine->mem, err, &facts);
	rxe_fail_work(req, work, IB_WC_LOC_PROT_ERR, &facts);
}

static bool fill_payload(struct rxe_requester *req, struct rxe_work *work,
			 const struct rxe_packet *pkt, u8 *payload)
{
	struct rxe_payloads payloads = rxe_payloads_of(pkt, payload);
	struct rxe_engine *engine = &req->engine;
	u32 offset = (req->cursor - work->psn) << req->conn->mtu_shift;
	int err;

	if (work->wr.flags & RXE_SEND_INLINE) {
		memcpy(payload, work->data + offset, pkt->payload_size);
		return true;
	}
	err = rxe_mem_gather(&engine->mem, work->sges, offset, &payloads, rxe_payloads_size(pkt));
	if (unlikely(err))
		fail_to_gather(req, work, err);
	return !err;
}

static bool send_packet(struct rxe_requester *req, struct rxe_work *work, struct rxe_packet *pkt)
{
	bool needs_credit = rxe_kind_takes_credit(work->wr.kind);
	u32 psns, room = U32_MAX;
	u8 *payload;

	if (req->conn->service == RXE_RC)
		room = rxe_window_room(&req->window, req->cursor - req->unacked, needs_credit);
	if (!room || (rxe_subject_of(req->conn) && !rxe_strict_may_finish(req, work)))
		return false;
	psns = describe_packet(req, work, pkt, room);
	if (unlikely(psns > room) && req->cursor != req->unacked) {
		rxe_window_note_limit(&req->window);
		return false;
	}
	if (req->conn->service == RXE_UD)
		aim_datagram(req, work, pkt);
	payload = begin_request(req, work, pkt);
	if (!payload || (pkt->payload_size && !fill_payload(req, work, pkt, payload)))
		return false;
	rxe_sender_commit(&req->engine.sender, pkt);
	if (pkt->opcode == RXE_FLUSH && unlikely(req->form.belief != RXE_FORM_STANDARD))
		rxe_form_flush_sent(req, work, pkt);
	psns += pkt->count - 1;
	req->engine.budget -= pkt->count - 1;

	if (req->sent == req->unacked)
		req->deadline = jiffies + req->timeout;
	if (req->cursor == req->sent) {
		req->sent += psns;
		rxe_window_on_send(&req->window, req->sent - 1, req->sent - req->unacked);
	} else {
		rxe_count(req->conn->stats, retransmits);
	}
	req->cursor += psns;
	if (needs_credit)
		rxe_window_take_credit(&req->window);
	return true;
}

void rxe_send_requests(struct rxe_requester *req)
{
	struct rxe_packet pkt;

	for (; req->engine.budget > 0; req->engine.budget--) {
		struct rxe_work *work = req->next ?: rxe_fetch_work(req);

		req->next = work;
		if (!work || work->status || (!work->started && !start_work(req, work)))
			break;
		if (req->cursor != work->end && !send_packet(req, work, &pkt))
			break;
		if (req->cursor == work->end)
			req->next = rxe_work_after(req, work);
	}
}
