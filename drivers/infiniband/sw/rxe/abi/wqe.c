// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <asm/byteorder.h>
#include <linux/compiler.h>
#include <linux/string.h>

#include "wire/packet.h"
#include "abi/wqe.h"

#define ON(service)	BIT((service) >> 5)
#define RELIABLE	ON(RXE_RC)
#define CONNECTED	(ON(RXE_RC) | ON(RXE_UC))
#define ANY		(CONNECTED | ON(RXE_UD))

static const struct {
	u8 services, operation, wc_opcode;
	bool local;
} requests[] = {
	[IB_UVERBS_WR_SEND] = { ANY, RXE_SEND_ONLY, IB_UVERBS_WC_SEND },
	[IB_UVERBS_WR_SEND_WITH_IMM] = { ANY, RXE_SEND_ONLY_IMM, IB_UVERBS_WC_SEND },
	[IB_UVERBS_WR_SEND_WITH_INV] = { RELIABLE, RXE_SEND_ONLY_INV, IB_UVERBS_WC_SEND },
	[IB_UVERBS_WR_RDMA_WRITE] = { CONNECTED, RXE_WRITE_ONLY, IB_UVERBS_WC_RDMA_WRITE },
	[IB_UVERBS_WR_RDMA_WRITE_WITH_IMM] = { CONNECTED, RXE_WRITE_ONLY_IMM,
					       IB_UVERBS_WC_RDMA_WRITE },
	[IB_UVERBS_WR_RDMA_READ] = { RELIABLE, RXE_READ_REQUEST, IB_UVERBS_WC_RDMA_READ },
	[IB_UVERBS_WR_RDMA_READ_WITH_INV] = { RELIABLE, RXE_READ_REQUEST, IB_UVERBS_WC_RDMA_READ },
	[IB_UVERBS_WR_ATOMIC_CMP_AND_SWP] = { RELIABLE, RXE_COMPARE_SWAP, IB_UVERBS_WC_COMP_SWAP },
	[IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD] = { RELIABLE, RXE_FETCH_ADD, IB_UVERBS_WC_FETCH_ADD },
	[RDMA_WR_FLUSH] = { RELIABLE, RXE_FLUSH, RDMA_WC_FLUSH },
	[RDMA_WR_ATOMIC_WRITE] = { RELIABLE, RXE_ATOMIC_WRITE, RDMA_WC_ATOMIC_WRITE },
	[IB_UVERBS_WR_LOCAL_INV] = { CONNECTED, 0, IB_UVERBS_WC_LOCAL_INV, true },
	[IB_UVERBS_WR_BIND_MW] = { CONNECTED, 0, IB_UVERBS_WC_BIND_MW, true },
	[RXE_WR_FAST_REGISTER] = { CONNECTED, 0, 0, true },
};

static void decode_bind(struct rxe_wr *wr, const struct rxe_send_wr *slot)
{
	wr->bind.va = READ_ONCE(slot->wr.mw.addr);
	wr->bind.length = READ_ONCE(slot->wr.mw.length);
	wr->bind.region_key = READ_ONCE(slot->wr.mw.mr_lkey);
	wr->bind.old_key = READ_ONCE(slot->wr.mw.mw_rkey);
	wr->bind.new_key = READ_ONCE(slot->wr.mw.rkey);
	wr->bind.access = READ_ONCE(slot->wr.mw.access);
}

static enum rxe_wr_error decode_flush(struct rxe_wr *wr, const struct rxe_send_wqe *slot)
{
	const struct rxe_flush_wr *flush = (const void *)&slot->wr.wr;

	wr->remote.va = READ_ONCE(flush->remote_addr);
	wr->remote.rkey = READ_ONCE(flush->rkey);
	wr->placement = READ_ONCE(flush->type);
	wr->selectivity = READ_ONCE(flush->level);
	wr->length = READ_ONCE(slot->dma.length);

	/*
	 * The provider cuts the length to 32 bits, so an empty range may have been 4 GiB or a
	 * multiple. Our responder allows for that too, but the peer's may be another.
	 */
	if (!wr->length && wr->selectivity == RDMA_FLUSH_RANGE &&
	    wr->placement & RDMA_FLUSH_PERSISTENT)
		wr->selectivity = RDMA_FLUSH_REGION;

	/* The length is the responder's to refuse, like the address. */
	return rxe_flush_is_valid(wr->placement, wr->selectivity, 0) ? RXE_WR_OK :
								       RXE_WR_BAD_OPERATION;
}

static void decode_target(struct rxe_wr *wr, const struct rxe_send_wr *slot, u8 service)
{
	if (service == RXE_UD) {
		wr->ud.qpn = READ_ONCE(slot->wr.ud.remote_qpn);
		wr->ud.qkey = READ_ONCE(slot->wr.ud.remote_qkey);
		wr->ud.ah_num = READ_ONCE(slot->wr.ud.ah_num);
	} else if (wr->kind == RXE_KIND_ATOMIC) {
		u64 operand = READ_ONCE(slot->wr.atomic.compare_add);
		bool swap = wr->operation == RXE_COMPARE_SWAP;

		wr->remote.va = READ_ONCE(slot->wr.atomic.remote_addr);
		wr->remote.rkey = READ_ONCE(slot->wr.atomic.rkey);
		wr->remote.swap_add = swap ? READ_ONCE(slot->wr.atomic.swap) : operand;
		wr->remote.compare = swap ? operand : 0;
	} else {
		wr->remote.va = READ_ONCE(slot->wr.rdma.remote_addr);
		wr->remote.rkey = READ_ONCE(slot->wr.rdma.rkey);
	}
}

static enum rxe_wr_error decode_source(struct rxe_wr *wr, const struct rxe_send_wqe *slot,
				       const struct rxe_wr_limits *limits, bool flagged_inline)
{
	u32 num_sge = READ_ONCE(slot->dma.num_sge);
	u32 length = READ_ONCE(slot->dma.length);

	if (wr->kind == RXE_KIND_ATOMIC_WRITE) {
		if (length != RXE_ATOMIC_SIZE)
			return RXE_WR_BAD_LENGTH;
	} else if (rxe_kind_takes_credit(wr->kind)) {
		/* The provider has put data where the scatter list belongs. */
		if (flagged_inline)
			return RXE_WR_BAD_OPERATION;
		goto scatter;
	} else if (!flagged_inline && num_sge) {
		/* ibv_wr_set_inline_data() sets no flag: it leaves no SGEs. */
		goto scatter;
	} else if (length > limits->max_inline) {
		return RXE_WR_BAD_LENGTH;
	}
	wr->flags |= RXE_SEND_INLINE;
	wr->length = length;
	return RXE_WR_OK;

scatter:
	if (num_sge > limits->max_sge)
		return RXE_WR_BAD_OPERATION;
	wr->num_sge = num_sge;
	return RXE_WR_OK;
}

enum rxe_wr_error rxe_wr_decode(struct rxe_wr *wr, const struct rxe_send_wqe *slot,
				const struct rxe_wr_limits *limits)
{
	u32 opcode = READ_ONCE(slot->wr.opcode);
	u32 flags = READ_ONCE(slot->wr.send_flags);

	*wr = (struct rxe_wr){
		.id = READ_ONCE(slot->wr.wr_id),
		.flags = flags & (RXE_SEND_FENCE | RXE_SEND_SIGNALED | RXE_SEND_SOLICITED),
		.immediate = READ_ONCE(slot->wr.ex.invalidate_rkey),
	};
	if (opcode > RXE_WR_FAST_REGISTER || !(requests[opcode].services & ON(limits->service)))
		return RXE_WR_BAD_OPERATION;
	if (!limits->kernel &&
	    (opcode == RXE_WR_FAST_REGISTER || opcode == IB_UVERBS_WR_RDMA_READ_WITH_INV))
		return RXE_WR_BAD_OPERATION;

	wr->opcode = opcode;
	wr->wc_opcode = requests[opcode].wc_opcode;
	if (requests[opcode].local) {
		decode_bind(wr, &slot->wr);
		return RXE_WR_OK;
	}

	wr->operation = requests[opcode].operation;
	wr->kind = rxe_opcodes[wr->operation].kind;
	if (wr->kind == RXE_KIND_FLUSH)
		return decode_flush(wr, slot);
	if (rxe_opcodes[wr->operation].traits & RXE_IMM)
		wr->immediate = be32_to_cpu((__force __be32)wr->immediate);
	decode_target(wr, &slot->wr, limits->service);
	return decode_source(wr, slot, limits, flags & RXE_SEND_INLINE);
}

u64 rxe_sges_decode(struct rxe_sge *sges, const struct rxe_sge *slot, u32 count)
{
	u64 length = 0;

	for (u32 i = 0; i < count; i++) {
		sges[i].addr = READ_ONCE(slot[i].addr);
		sges[i].length = READ_ONCE(slot[i].length);
		sges[i].lkey = READ_ONCE(slot[i].lkey);
		length += sges[i].length;
	}
	return length;
}

enum rxe_wr_error rxe_wr_decode_data(struct rxe_wr *wr, const struct rxe_send_wqe *slot,
				     void *data)
{
	u64 length;

	if (wr->flags & RXE_SEND_INLINE) {
		memcpy(data, slot->dma.inline_data, wr->length);
		return RXE_WR_OK;
	}
	if (wr->kind == RXE_KIND_NONE || wr->kind == RXE_KIND_FLUSH)
		return RXE_WR_OK;

	/* The slot's own total is wrong when the entries differ in length. */
	length = rxe_sges_decode(data, slot->dma.sge, wr->num_sge);
	if (length > RXE_MAX_MESSAGE || (wr->kind == RXE_KIND_ATOMIC && length < RXE_ATOMIC_SIZE))
		return RXE_WR_BAD_LENGTH;
	wr->length = wr->kind == RXE_KIND_ATOMIC ? RXE_ATOMIC_SIZE : length;
	return RXE_WR_OK;
}
