// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * FLUSH and ATOMIC WRITE, at the responder. Requests run strictly in order, so
 * all before a FLUSH is in memory, and nothing after it runs or is answered
 * until it is done.
 */
#include "mem/access.h"
#include "mem/explain.h"
#include "mem/persist.h"
#include "trace.h"
#include "responder/internal.h"

static void answer_done(struct rxe_responder *resp, u32 psn)
{
	rxe_respond(resp, RXE_READ_RESPONSE_ONLY, psn, RXE_ACK_NO_CREDITS, 0);
}

static enum rxe_verdict finish_request(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	rxe_replays_add_done(&resp->replays, pkt->is.kind, pkt->psn);
	resp->msn++;
	answer_done(resp, pkt->psn);
	return RXE_DONE;
}

static u32 rights_for(u8 placement)
{
	return (placement & RDMA_FLUSH_GLOBAL ? RDMA_ACCESS_FLUSH_GLOBAL : 0) |
	       (placement & RDMA_FLUSH_PERSISTENT ? RDMA_ACCESS_FLUSH_PERSISTENT : 0);
}

static int place_range(struct rxe_responder *resp, const struct rxe_packet *pkt,
		       struct rxe_range *range)
{
	/* rdma-core cuts a length of 4 GiB to 0, and another requester sends that as it is. */
	bool whole = pkt->selectivity == RDMA_FLUSH_REGION ||
		     (!pkt->length && pkt->placement & RDMA_FLUSH_PERSISTENT);
	int err;

	if (!rxe_replays_have_depth(&resp->replays) ||
	    !rxe_flush_is_valid(pkt->placement, pkt->selectivity, pkt->length) ||
	    (resp->conn->access & range->access) != range->access)
		return -EINVAL;
	err = rxe_persist(&resp->engine.mem, range, whole);
	if (err == -EAGAIN)
		return rxe_job_persist(&resp->engine.job, &resp->engine.mem, range, pkt->psn);
	rxe_job_forget(&resp->engine.job);
	return err;
}

static __cold enum rxe_verdict refuse_flush(struct rxe_responder *resp, const struct rxe_packet *pkt,
					    struct rxe_range range, int err)
{
	if (err == -EINVAL) {
		rxe_count(resp->conn->stats, flush_refused_invalid);
		return rxe_invalid(resp, pkt, range.access);
	}
	resp->engine.mem.fault = range;
	rxe_explain_access(&resp->engine.mem, err, &resp->facts);
	if (err == -EACCES) {
		rxe_count(resp->conn->stats, flush_refused_access);
		return RXE_DENIED;
	}
	rxe_count(resp->conn->stats, flush_refused_failed);
	return RXE_FAILED;
}

/* oA19-1: the response may leave only once the placement holds. */
enum rxe_verdict rxe_execute_flush(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_range range = { pkt->va, pkt->length, pkt->rkey, rights_for(pkt->placement) };
	int err = place_range(resp, pkt, &range);

	if (err == -EAGAIN)
		return RXE_WAITING;
	trace_rxe_flush(resp->conn->qpn, pkt->psn, pkt->placement, range.va, range.length, err);
	if (unlikely(err))
		return refuse_flush(resp, pkt, range, err);
	if (rxe_lab_is_on())
		resp->engine.budget -= rxe_persist_tell_watch(&resp->engine.mem, &range);
	if (pkt->placement & RDMA_FLUSH_GLOBAL)
		rxe_count(resp->conn->stats, flush_global);
	if (pkt->placement & RDMA_FLUSH_PERSISTENT)
		rxe_count(resp->conn->stats, flush_persistent);
	return finish_request(resp, pkt);
}

enum rxe_verdict rxe_execute_atomic_write(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct rxe_range range = { pkt->va, RXE_ATOMIC_SIZE, pkt->rkey, IB_ACCESS_REMOTE_WRITE };
	struct rxe_atomic store = { .op = RXE_ATOMIC_STORE };
	int err;

	if (!rxe_replays_have_depth(&resp->replays) || !(resp->conn->access & range.access) ||
	    !IS_ALIGNED(pkt->va, RXE_ATOMIC_SIZE) || pkt->length != RXE_ATOMIC_SIZE ||
	    pkt->payload_size != RXE_ATOMIC_SIZE)
		return rxe_invalid(resp, pkt, range.access);
	memcpy(&store.operand, pkt->payload, RXE_ATOMIC_SIZE);
	err = rxe_mem_atomic(&resp->engine.mem, &range, &store);
	return err ? rxe_access_verdict(resp, err) : finish_request(resp, pkt);
}

void rxe_replay_done(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	if (!rxe_replays_find_done(&resp->replays, pkt->is.kind, pkt->psn)) {
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_stale_duplicate);
		return;
	}
	if (pkt->is.kind == RXE_KIND_FLUSH)
		rxe_count(resp->conn->stats, flush_replayed);
	answer_done(resp, pkt->psn);
}
