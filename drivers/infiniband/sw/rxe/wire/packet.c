// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/bitfield.h>
#include <linux/string.h>
#include <rdma/rdma_flush.h>

#include "wire/packet.h"

static void parse_extensions(struct rxe_packet *pkt, const u8 *at)
{
	unsigned int traits = pkt->is.traits;

	if (traits & RXE_DETH) {
		const struct rxe_deth *deth = (const void *)at;

		pkt->qkey = be32_to_cpu(deth->qkey);
		pkt->src_qpn = be32_to_cpu(deth->src_qpn) & RXE_24_BITS;
		at += sizeof(*deth);
	}
	if (traits & RXE_FETH) {
		const struct rxe_feth *feth = (const void *)at;

		pkt->placement = FIELD_GET(RXE_FETH_PLACEMENT, be32_to_cpu(feth->bits));
		pkt->selectivity = FIELD_GET(RXE_FETH_SELECTIVITY, be32_to_cpu(feth->bits));
		at += sizeof(*feth);
	}
	if (traits & RXE_RETH) {
		const struct rxe_reth *reth = (const void *)at;

		pkt->va = be64_to_cpu(reth->va);
		pkt->rkey = be32_to_cpu(reth->rkey);
		pkt->length = be32_to_cpu(reth->length);
		at += sizeof(*reth);
	}
	if (traits & RXE_ATOMIC_ETH) {
		const struct rxe_atomic_eth *eth = (const void *)at;

		pkt->va = be64_to_cpu(eth->va);
		pkt->rkey = be32_to_cpu(eth->rkey);
		pkt->swap_add = be64_to_cpu(eth->swap_add);
		pkt->compare = be64_to_cpu(eth->compare);
		at += sizeof(*eth);
	}
	if (traits & RXE_AETH) {
		const struct rxe_aeth *aeth = (const void *)at;

		pkt->syndrome = FIELD_GET(RXE_AETH_SYNDROME, be32_to_cpu(aeth->bits));
		pkt->msn = be32_to_cpu(aeth->bits) & RXE_24_BITS;
		at += sizeof(*aeth);
	}
	if (traits & RXE_ATOMIC_AETH)
		pkt->original = be64_to_cpu(((const struct rxe_atomic_aeth *)at)->original);
	if (traits & (RXE_IMM | RXE_INV))
		pkt->immediate = be32_to_cpu(((const struct rxe_immediate *)at)->value);
}

bool rxe_packet_parse(struct rxe_packet *pkt, const u8 *bytes, u32 size)
{
	const struct rxe_bth *bth = (const void *)bytes;
	u32 overhead;

	if (size < sizeof(*bth) + RXE_ICRC_SIZE || size % 4 || bth->flags & RXE_BTH_VERSION)
		return false;

	pkt->opcode = bth->opcode;
	pkt->is = rxe_opcodes[pkt->opcode];
	pkt->solicited = bth->flags & RXE_BTH_SOLICITED;
	pkt->pkey = be16_to_cpu(bth->pkey);
	pkt->qpn = be32_to_cpu(bth->qpn) & RXE_24_BITS;
	pkt->psn = be32_to_cpu(bth->psn) & RXE_24_BITS;
	pkt->ack_request = be32_to_cpu(bth->psn) & RXE_BTH_ACK_REQUEST;

	overhead = pkt->is.header_size + FIELD_GET(RXE_BTH_PAD, bth->flags) + RXE_ICRC_SIZE;
	if (size < overhead)
		return false;
	pkt->payload = bytes + pkt->is.header_size;
	pkt->payload_size = size - overhead;
	pkt->count = 1;
	pkt->later = NULL;
	if (pkt->is.header_size > sizeof(*bth))
		parse_extensions(pkt, bytes + sizeof(*bth));
	return true;
}

static void build_extensions(const struct rxe_packet *pkt, unsigned int traits, u8 *at)
{
	if (traits & RXE_DETH) {
		struct rxe_deth *deth = (void *)at;

		deth->qkey = cpu_to_be32(pkt->qkey);
		deth->src_qpn = cpu_to_be32(pkt->src_qpn);
		at += sizeof(*deth);
	}
	if (traits & RXE_FETH) {
		struct rxe_feth *feth = (void *)at;

		feth->bits = cpu_to_be32(FIELD_PREP(RXE_FETH_PLACEMENT, pkt->placement) |
					 FIELD_PREP(RXE_FETH_SELECTIVITY, pkt->selectivity));
		at += sizeof(*feth);
	}
	if (traits & RXE_RETH) {
		struct rxe_reth *reth = (void *)at;

		reth->va = cpu_to_be64(pkt->va);
		reth->rkey = cpu_to_be32(pkt->rkey);
		reth->length = cpu_to_be32(pkt->length);
		at += sizeof(*reth);
	}
	if (traits & RXE_ATOMIC_ETH) {
		struct rxe_atomic_eth *eth = (void *)at;

		eth->va = cpu_to_be64(pkt->va);
		eth->rkey = cpu_to_be32(pkt->rkey);
		eth->swap_add = cpu_to_be64(pkt->swap_add);
		eth->compare = cpu_to_be64(pkt->compare);
		at += sizeof(*eth);
	}
	if (traits & RXE_AETH) {
		struct rxe_aeth *aeth = (void *)at;

		aeth->bits = cpu_to_be32(FIELD_PREP(RXE_AETH_SYNDROME, pkt->syndrome) |
					 (pkt->msn & RXE_24_BITS));
		at += sizeof(*aeth);
	}
	if (traits & RXE_ATOMIC_AETH)
		((struct rxe_atomic_aeth *)at)->original = cpu_to_be64(pkt->original);
	if (traits & (RXE_IMM | RXE_INV))
		((struct rxe_immediate *)at)->value = cpu_to_be32(pkt->immediate);
}

u8 *rxe_packet_build(const struct rxe_packet *pkt, u8 *bytes)
{
	struct rxe_opcode is = rxe_opcodes[pkt->opcode];
	struct rxe_bth *bth = (void *)bytes;
	u8 *payload = bytes + is.header_size;
	u32 pad = -pkt->payload_size % 4;

	bth->opcode = pkt->opcode;
	bth->flags = (pkt->solicited ? RXE_BTH_SOLICITED : 0) | FIELD_PREP(RXE_BTH_PAD, pad);
	bth->pkey = cpu_to_be16(RXE_DEFAULT_PKEY);
	bth->qpn = cpu_to_be32(pkt->qpn & RXE_24_BITS);
	bth->psn = cpu_to_be32((pkt->psn & RXE_24_BITS) |
			       (pkt->ack_request ? RXE_BTH_ACK_REQUEST : 0));
	if (is.header_size > sizeof(*bth))
		build_extensions(pkt, is.traits, bytes + sizeof(*bth));
	if (pad)
		memset(payload + pkt->payload_size, 0, pad);
	return payload;
}

void rxe_packet_finish_cnp(u8 *payload)
{
	((struct rxe_bth *)payload - 1)->qpn |= cpu_to_be32(RXE_BTH_BECN);
	memset(payload, 0, RXE_CNP_SIZE);
}

bool rxe_flush_is_valid(u8 placement, u8 selectivity, u32 length)
{
	return placement && !(placement & ~(RDMA_FLUSH_GLOBAL | RDMA_FLUSH_PERSISTENT)) &&
	       (selectivity == RDMA_FLUSH_REGION ||
		(selectivity == RDMA_FLUSH_RANGE && length <= RXE_MAX_MESSAGE));
}
