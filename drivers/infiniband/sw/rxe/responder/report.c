// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Saying why a request has not been carried out. */
#include "responder/internal.h"

enum rxe_verdict rxe_verdict_for(struct rxe_responder *resp, enum rxe_verdict verdict,
				 enum rxe_cause cause, u64 first, u64 second)
{
	resp->facts = (struct rxe_facts){ .cause = cause, .values = { first, second } };
	return verdict;
}

enum rxe_verdict rxe_invalid(struct rxe_responder *resp, const struct rxe_packet *pkt, u32 rights)
{
	bool is_atomic = pkt->is.kind == RXE_KIND_ATOMIC || pkt->is.kind == RXE_KIND_ATOMIC_WRITE;

	/* rdma_cm grants no right to READ without resources, so those are the first cause. */
	if (rights && rxe_kind_takes_credit(pkt->is.kind) && !rxe_replays_have_depth(&resp->replays))
		return rxe_because(resp, RXE_INVALID, RXE_FACTS(no_responder_resources));
	if (rights & ~resp->conn->access)
		return rxe_because(resp, RXE_INVALID,
				   RXE_FACTS(qp_lacks_right, rights & ~resp->conn->access));
	if (is_atomic && !IS_ALIGNED(pkt->va, RXE_ATOMIC_SIZE))
		return rxe_because(resp, RXE_INVALID, RXE_FACTS(misaligned));
	return rxe_because(resp, RXE_INVALID,
			   RXE_FACTS(invalid_request, pkt->opcode, pkt->payload_size));
}

void rxe_describe_request(const struct rxe_responder *resp, const struct rxe_packet *pkt,
			  struct rxe_facts *facts)
{
	u16 traits = pkt->is.traits;

	facts->op = rxe_op_of(pkt->is.kind);
	if (pkt->is.kind == RXE_KIND_ATOMIC || pkt->is.kind == RXE_KIND_ATOMIC_WRITE)
		facts->length = RXE_ATOMIC_SIZE;
	else if (traits & RXE_RETH)
		facts->length = pkt->length;
	else if (pkt->is.kind == RXE_KIND_WRITE && resp->kind == RXE_KIND_WRITE)
		facts->length = resp->received;
	else if ((traits & RXE_ONLY) == RXE_ONLY)
		facts->length = pkt->payload_size;
	if (traits & (RXE_RETH | RXE_ATOMIC_ETH) && !facts->key) {
		facts->address = pkt->va;
		facts->key = pkt->rkey;
	}
}

void rxe_report_verdict(struct rxe_responder *resp, const struct rxe_packet *pkt,
			enum rxe_verdict verdict)
{
	enum rxe_outcome outcome = RXE_OUTCOME_REFUSED;
	struct rxe_facts *facts = &resp->facts;

	/* The first has been reported where it happened, and the second is no failure. */
	if (verdict == RXE_CQ_FULL || verdict == RXE_IGNORED)
		return;
	if (pkt) {
		rxe_describe_request(resp, pkt, facts);
	} else if (!resp->has_recv && resp->kind == RXE_KIND_NONE) {
		facts->op = RXE_OP_read;
		facts->length = resp->reading.range.length;
	}
	if (facts->address == RXE_INJECTED_ADDRESS && !facts->key)
		facts->cause = RXE_CAUSE_injected;

	if (resp->conn->service != RXE_RC && verdict < RXE_RECEIVE_TOO_SMALL) {
		outcome = RXE_OUTCOME_DROPPED;
	} else if (verdict == RXE_NO_RECEIVE) {
		outcome = RXE_OUTCOME_DEFERRED;
	} else if (resp->has_recv) {
		facts->wr_id = resp->recv->id;
		facts->flags |= RXE_FACT_WR_ID;
		facts->status = rxe_receive_status(verdict);
	}
	rxe_connection_tell(resp->conn, outcome, facts);
}

void rxe_report_psn(struct rxe_responder *resp, const struct rxe_packet *pkt,
		    enum rxe_outcome outcome, enum rxe_cause cause)
{
	struct rxe_facts facts = {
		.cause = cause,
		.op = rxe_op_of(pkt->is.kind),
		.values = { pkt->psn & RXE_24_BITS, resp->psn & RXE_24_BITS },
	};

	rxe_connection_tell(resp->conn, outcome, &facts);
}
