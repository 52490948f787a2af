// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * FLUSH and ATOMIC WRITE, at the responder. Requests run strictly in order, so
 * all before a FLUSH is in memory, and nothing after it runs or is answered
 * until it is done.
 */
#include "mem/access.h"
#include "mem/persist.h"
#include "trace.h"
#include "transport/qp.h"

/* No duplicate is older than half of all PSNs. */
#define HISTORY_LIMIT BIT(23)

static void answer(struct rxe_qp *qp, u32 psn)
{
	rxe_respond(qp, RXE_READ_RESPONSE_ONLY, psn, RXE_ACK_NO_CREDITS, 0);
}

static enum rxe_verdict finish(struct rxe_qp *qp, struct rxe_history *history, u32 psn)
{
	if (history->from == history->to)
		history->from = psn;
	history->to = psn + 1;
	if (history->to - history->from > HISTORY_LIMIT)
		history->from = history->to - HISTORY_LIMIT;
	qp->responder.msn++;
	answer(qp, psn);
	return RXE_DONE;
}

static u32 rights_for(u8 placement)
{
	return (placement & RDMA_FLUSH_GLOBAL ? RDMA_ACCESS_FLUSH_GLOBAL : 0) |
	       (placement & RDMA_FLUSH_PERSISTENT ? RDMA_ACCESS_FLUSH_PERSISTENT : 0);
}

static int place(struct rxe_qp *qp, const struct rxe_packet *pkt, struct rxe_range *range)
{
	struct rxe_responder *resp = &qp->responder;
	int err;

	if (!resp->depth || !rxe_flush_is_valid(pkt->placement, pkt->selectivity, pkt->length) ||
	    (qp->access & range->access) != range->access)
		return -EINVAL;
	err = rxe_persist(&resp->engine.mem, range, pkt->selectivity == RDMA_FLUSH_REGION);
	if (err == -EAGAIN)
		return rxe_job_persist(&resp->engine.job, &resp->engine.mem, range, pkt->psn);
	rxe_job_forget(&resp->engine.job);
	return err;
}

/* oA19-1: the response may leave only once the placement holds. */
enum rxe_verdict rxe_execute_flush(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	struct rxe_range range = { pkt->va, pkt->length, pkt->rkey, rights_for(pkt->placement) };
	int err = place(qp, pkt, &range);

	if (err == -EAGAIN)
		return RXE_WAITING;
	trace_rxe_flush(qp->ibqp->qp_num, pkt->psn, pkt->placement, &range, err);
	switch (err) {
	case 0:
		break;
	case -EINVAL:
		rxe_qp_count(qp, flush_refused_invalid);
		return RXE_INVALID;
	case -EACCES:
		rxe_qp_count(qp, flush_refused_access);
		return RXE_DENIED;
	default:
		rxe_qp_count(qp, flush_refused_failed);
		return RXE_FAILED;
	}
	if (pkt->placement & RDMA_FLUSH_GLOBAL)
		rxe_qp_count(qp, flush_global);
	if (pkt->placement & RDMA_FLUSH_PERSISTENT)
		rxe_qp_count(qp, flush_persistent);
	return finish(qp, &qp->responder.flushes, pkt->psn);
}

enum rxe_verdict rxe_execute_atomic_write(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	struct rxe_range range = { pkt->va, RXE_ATOMIC_SIZE, pkt->rkey, IB_ACCESS_REMOTE_WRITE };
	struct rxe_responder *resp = &qp->responder;
	struct rxe_atomic store = { .op = RXE_ATOMIC_STORE };
	int err;

	if (!resp->depth || !(qp->access & range.access) || !IS_ALIGNED(pkt->va, RXE_ATOMIC_SIZE) ||
	    pkt->length != RXE_ATOMIC_SIZE || pkt->payload_size != RXE_ATOMIC_SIZE)
		return RXE_INVALID;
	memcpy(&store.operand, pkt->payload, RXE_ATOMIC_SIZE);
	err = rxe_mem_atomic(&resp->engine.mem, &range, &store);
	return err ? rxe_access_verdict(qp, err) : finish(qp, &resp->atomic_writes, pkt->psn);
}

/*
 * Only the PSN counts: some requesters repeat these with address 0, and have
 * more in flight than we granted. But a requester that starts from the wrong PSN
 * also seems to send duplicates, and is not told that a FLUSH happened.
 */
void rxe_replay_flush(struct rxe_qp *qp, const struct rxe_packet *pkt)
{
	bool is_flush = pkt->is.kind == RXE_KIND_FLUSH;
	struct rxe_history *history =
		is_flush ? &qp->responder.flushes : &qp->responder.atomic_writes;

	if (pkt->psn - history->from >= history->to - history->from)
		return;
	if (is_flush)
		rxe_qp_count(qp, flush_replayed);
	answer(qp, pkt->psn);
}
