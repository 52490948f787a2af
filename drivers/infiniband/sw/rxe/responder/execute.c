// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* SEND, WRITE and the atomics, at the responder. */
#include "mem/access.h"
#include "mem/explain.h"
#include "responder/internal.h"

enum rxe_verdict rxe_access_verdict(struct rxe_responder *resp, int err)
{
	struct rxe_engine *engine = &resp->engine;

	if (likely(!err))
		return RXE_DONE;
	if (err == -EAGAIN)
		err = rxe_job_fault(&engine->job, &engine->mem);
	if (err == -EAGAIN || err == -EBUSY)
		return RXE_WAITING;
	rxe_explain_access(&engine->mem, err, &resp->facts);
	if (err == -EIO)
		return RXE_FAILED;
	return err == -EINVAL ? RXE_INVALID : RXE_DENIED;
}

static enum rxe_verdict lacks_receive(struct rxe_responder *resp)
{
	return rxe_verdict_for(resp, RXE_NO_RECEIVE, RXE_CAUSE_no_receive, 0, 0);
}

static __always_inline bool is_strict(const struct rxe_responder *resp)
{
	return rxe_subject_of(resp->conn) && resp->conn->subject->checks;
}

enum rxe_verdict rxe_receive_into(struct rxe_responder *resp, u32 offset,
				  struct rxe_payloads from, u32 size)
{
	struct rxe_accessor *mem = &resp->engine.mem;
	enum rxe_verdict verdict;
	int err;

	if (!rxe_take_receive(resp))
		return lacks_receive(resp);
	if (resp->recv->malformed)
		return rxe_verdict_for(resp, RXE_RECEIVE_MALFORMED, RXE_CAUSE_bad_scatter_list, 0, 0);
	if ((u64)offset + size > min_t(u64, resp->recv->length, RXE_MAX_MESSAGE))
		return rxe_verdict_for(resp, RXE_RECEIVE_TOO_SMALL, RXE_CAUSE_receive_too_small,
				       (u64)offset + size, resp->recv->length);
	/* The buffers of an SRQ are in its own PD. */
	mem->pd = resp->recv_pd;
	err = is_strict(resp) ? rxe_strict_receive(resp, offset, from.at, size) :
				rxe_mem_scatter(mem, resp->recv->sges, offset, &from, size);
	verdict = rxe_access_verdict(resp, err);
	mem->pd = resp->conn->ibqp->pd;
	return verdict == RXE_DONE || verdict == RXE_WAITING ? verdict : RXE_RECEIVE_BAD_KEY;
}

enum rxe_verdict rxe_push_receive(struct rxe_responder *resp, const struct ib_wc *wc, bool solicited)
{
	resp->has_recv = false;
	if (likely(rxe_cq_push(resp->cq, wc, solicited)))
		return RXE_DONE;
	rxe_connection_tell_overflow(resp->conn, resp->cq, wc, RXE_OP_recv);
	return rxe_verdict_for(resp, RXE_CQ_FULL, RXE_CAUSE_cq_overflow, 0, 0);
}

enum rxe_verdict rxe_complete_receive(struct rxe_responder *resp, struct ib_wc *wc,
				      const struct rxe_packet *pkt)
{
	wc->wr_id = resp->recv->id;
	wc->qp = resp->conn->ibqp;
	wc->port_num = 1;
	if (pkt && pkt->is.traits & RXE_IMM) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = cpu_to_be32(pkt->immediate);
	} else if (pkt && pkt->is.traits & RXE_INV) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = pkt->immediate;
	}
	if (pkt)
		rxe_count(resp->conn->stats, rdma_recvs);
	if (is_strict(resp) && pkt && rxe_strict_complete_later(resp, wc, pkt->solicited))
		return RXE_DONE;
	return rxe_push_receive(resp, wc, pkt && pkt->solicited);
}

static enum rxe_verdict complete_message(struct rxe_responder *resp, const struct rxe_packet *pkt,
					 enum ib_wc_opcode opcode)
{
	struct ib_wc wc = { .opcode = opcode, .byte_len = resp->received };
	enum rxe_verdict verdict = rxe_complete_receive(resp, &wc, pkt);

	resp->msn += verdict == RXE_DONE;
	return verdict;
}

enum rxe_verdict rxe_execute_send(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict;

	if (pkt->is.traits & RXE_FIRST)
		resp->received = 0;
	verdict = rxe_receive_into(resp, resp->received, rxe_payloads_in(pkt),
				   rxe_payloads_size(pkt));
	if (verdict != RXE_DONE)
		return verdict;
	if (pkt->is.traits & RXE_INV && rxe_key_invalidate(&resp->engine.mem, pkt->immediate)) {
		rxe_explain_invalidation(&resp->engine.mem, pkt->immediate, &resp->facts);
		return RXE_INVALID;
	}

	resp->received += rxe_payloads_size(pkt);
	return pkt->is.traits & RXE_LAST ? complete_message(resp, pkt, IB_WC_RECV) : RXE_DONE;
}

enum rxe_verdict rxe_execute_write(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_range *write = &resp->write;
	u32 size = rxe_payloads_size(pkt);

	if (pkt->is.traits & RXE_FIRST) {
		if (!(resp->conn->access & IB_ACCESS_REMOTE_WRITE) || pkt->length > RXE_MAX_MESSAGE)
			return rxe_invalid(resp, pkt, IB_ACCESS_REMOTE_WRITE);
		*write = (struct rxe_range){ pkt->va, pkt->length, pkt->rkey,
					     IB_ACCESS_REMOTE_WRITE };
		resp->received = pkt->length;
	}
	if (pkt->is.traits & RXE_LAST ? size != write->length : size >= write->length)
		return rxe_invalid(resp, pkt, 0);

	/* An empty WRITE names no memory, so its key means nothing. */
	if (size) {
		struct rxe_payloads payloads = rxe_payloads_in(pkt);
		int err = rxe_subject_of(resp->conn) && rxe_strict_reorders(resp) ?
			  rxe_strict_write(resp, pkt) :
			  rxe_mem_store(&resp->engine.mem, write, &payloads, size);

		if (unlikely(err))
			return rxe_access_verdict(resp, err);
	}
	if (pkt->is.traits & RXE_IMM) {
		if (!rxe_take_receive(resp))
			return lacks_receive(resp);
		return complete_message(resp, pkt, IB_WC_RECV_RDMA_WITH_IMM);
	}
	write->va += size;
	write->length -= size;
	resp->msn += !write->length;
	return RXE_DONE;
}

enum rxe_verdict rxe_execute_atomic(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_range range = { pkt->va, RXE_ATOMIC_SIZE, pkt->rkey, IB_ACCESS_REMOTE_ATOMIC };
	struct rxe_atomic atomic = {
		.op = pkt->opcode == RXE_FETCH_ADD ? RXE_ATOMIC_ADD : RXE_ATOMIC_SWAP_IF,
		.operand = pkt->swap_add,
		.compare = pkt->compare,
	};
	int err;

	if (!rxe_replays_have_depth(&resp->replays) || !(resp->conn->access & range.access) ||
	    !IS_ALIGNED(pkt->va, RXE_ATOMIC_SIZE))
		return rxe_invalid(resp, pkt, range.access);
	err = rxe_mem_atomic(&resp->engine.mem, &range, &atomic);
	if (err)
		return rxe_access_verdict(resp, err);

	rxe_replays_add_atomic(&resp->replays, pkt->psn, atomic.original);
	resp->msn++;
	rxe_respond(resp, RXE_ATOMIC_ACKNOWLEDGE, pkt->psn, RXE_ACK_NO_CREDITS, atomic.original);
	return RXE_DONE;
}

void rxe_replay_atomic(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u64 original;

	if (rxe_replays_find_atomic(&resp->replays, pkt->psn, &original))
		rxe_respond(resp, RXE_ATOMIC_ACKNOWLEDGE, pkt->psn, RXE_ACK_NO_CREDITS, original);
	else
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_stale_duplicate);
}
