// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What is particular to each kind of request, at the requester. */
#include "requester/internal.h"

static u32 describe_data(struct rxe_requester *req, const struct rxe_work *work,
			 struct rxe_packet *pkt)
{
	const struct rxe_connection *conn = req->conn;
	const struct rxe_wr *wr = &work->wr;
	u32 index = req->cursor - work->psn;
	bool last = req->cursor + 1 == work->end;

	pkt->opcode = conn->service | rxe_operation_at(wr->operation, !index, last);
	pkt->payload_size = last ? wr->length - (index << conn->mtu_shift) : conn->mtu;
	pkt->solicited = last && wr->flags & RXE_SEND_SOLICITED &&
			 (wr->kind == RXE_KIND_SEND || rxe_opcodes[pkt->opcode].traits & RXE_IMM);
	return 1;
}

static u32 describe_read(struct rxe_requester *req, const struct rxe_work *work,
			 struct rxe_packet *pkt)
{
	u32 index = req->cursor - work->psn, shift = req->conn->mtu_shift;
	u32 psns = rxe_window_read_part(&req->window, index, work->end - req->cursor,
					req->cursor != req->sent);

	pkt->length = min(work->wr.length - (index << shift), psns << shift);
	return psns;
}

static u32 describe_atomic(struct rxe_requester *req, const struct rxe_work *work,
			   struct rxe_packet *pkt)
{
	pkt->swap_add = work->wr.remote.swap_add;
	pkt->compare = work->wr.remote.compare;
	return 1;
}

static u32 describe_flush(struct rxe_requester *req, const struct rxe_work *work,
			  struct rxe_packet *pkt)
{
	pkt->placement = work->wr.placement;
	pkt->selectivity = work->wr.selectivity;
	pkt->standard_icrc = req->form.belief != RXE_FORM_UNKNOWN;
	return 1;
}

/* Peers differ in how they mark the packets of a resumed READ, so any of them will do. */
static bool is_read_answer(const struct rxe_packet *pkt, u32 size)
{
	return pkt->is.kind == RXE_KIND_READ_RESPONSE && pkt->payload_size == size;
}

static bool is_atomic_answer(const struct rxe_packet *pkt, u32 size)
{
	return pkt->is.kind == RXE_KIND_ATOMIC_RESPONSE && !pkt->payload_size;
}

static bool is_empty_answer(const struct rxe_packet *pkt, u32 size)
{
	return pkt->opcode == RXE_READ_RESPONSE_ONLY && !pkt->payload_size;
}

const struct rxe_request_kind rxe_request_kinds[] = {
	[RXE_KIND_SEND] = { describe_data },
	[RXE_KIND_WRITE] = { describe_data },
	[RXE_KIND_READ] = { describe_read, is_read_answer },
	[RXE_KIND_ATOMIC] = { describe_atomic, is_atomic_answer },
	[RXE_KIND_FLUSH] = { describe_flush, is_empty_answer },
	[RXE_KIND_ATOMIC_WRITE] = { describe_data, is_empty_answer },
};
