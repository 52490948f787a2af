// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* SEND, WRITE and the atomics, at the responder. */
#include "mem/access.h"
#include "responder/internal.h"

enum rxe_verdict rxe_access_verdict(struct rxe_responder *resp, int err)
{
	struct rxe_engine *engine = &resp->engine;

	if (likely(!err))
		return RXE_DONE;
	if (err == -EAGAIN && rxe_job_fault(&engine->job, &engine->mem) == -EAGAIN)
		return RXE_WAITING;
	if (err == -EIO)
		return RXE_FAILED;
	return err == -EINVAL ? RXE_INVALID : RXE_DENIED;
}

static bool take_receive(struct rxe_responder *resp)
{
	if (!resp->has_recv)
		resp->has_recv = rxe_recv_take(resp->queue, resp->recv);
	return resp->has_recv;
}

enum rxe_verdict rxe_receive_into(struct rxe_responder *resp, u32 offset,
				  struct rxe_payloads from, u32 size)
{
	struct rxe_accessor *mem = &resp->engine.mem;
	int err;

	if (!take_receive(resp))
		return RXE_NO_RECEIVE;
	if (resp->recv->malformed)
		return RXE_RECEIVE_MALFORMED;
	if ((u64)offset + size > min_t(u64, resp->recv->length, RXE_MAX_MESSAGE))
		return RXE_RECEIVE_TOO_SMALL;
	/* The buffers of an SRQ are in its own PD. */
	mem->pd = resp->recv_pd;
	err = rxe_mem_scatter(mem, resp->recv->sges, offset, &from, size);
	if (err == -EAGAIN)
		err = rxe_job_fault(&resp->engine.job, mem);
	mem->pd = resp->conn->ibqp->pd;
	if (err == -EAGAIN)
		return RXE_WAITING;
	return err ? RXE_RECEIVE_BAD_KEY : RXE_DONE;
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
	resp->has_recv = false;
	return rxe_cq_push(resp->cq, wc, pkt && pkt->solicited) ? RXE_DONE : RXE_CQ_FULL;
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
	if (pkt->is.traits & RXE_INV && rxe_key_invalidate(&resp->engine.mem, pkt->immediate))
		return RXE_INVALID;

	resp->received += rxe_payloads_size(pkt);
	return pkt->is.traits & RXE_LAST ? complete_message(resp, pkt, IB_WC_RECV) : RXE_DONE;
}

enum rxe_verdict rxe_execute_write(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_range *write = &resp->write;
	u32 size = rxe_payloads_size(pkt);

	if (pkt->is.traits & RXE_FIRST) {
		if (!(resp->conn->access & IB_ACCESS_REMOTE_WRITE) || pkt->length > RXE_MAX_MESSAGE)
			return RXE_INVALID;
		*write = (struct rxe_range){ pkt->va, pkt->length, pkt->rkey,
					     IB_ACCESS_REMOTE_WRITE };
		resp->received = pkt->length;
	}
	if (pkt->is.traits & RXE_LAST ? size != write->length : size >= write->length)
		return RXE_INVALID;

	/* An empty WRITE names no memory, so its key means nothing. */
	if (size) {
		struct rxe_payloads payloads = rxe_payloads_in(pkt);
		int err = rxe_mem_copy(&resp->engine.mem, write, &payloads, size);

		if (unlikely(err))
			return rxe_access_verdict(resp, err);
	}
	if (pkt->is.traits & RXE_IMM) {
		if (!take_receive(resp))
			return RXE_NO_RECEIVE;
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
		return RXE_INVALID;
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
}
