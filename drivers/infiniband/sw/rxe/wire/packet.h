/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A packet, from its BTH to its ICRC, as a struct. */
#ifndef RXE_WIRE_PACKET_H
#define RXE_WIRE_PACKET_H

#include <asm/byteorder.h>

#include "wire/headers.h"
#include "wire/opcode.h"

#define RXE_MAX_PACKET (RXE_MAX_MTU + 64)

/*
 * Only the fields of the headers that the opcode carries mean anything.
 *
 * The middle packets of a message differ only in their PSNs and payloads, so
 * one struct can stand for a train of them. AckReq is then the first one's.
 */
struct rxe_packet {
	u8 opcode;
	bool solicited;
	bool ack_request;
	u16 pkey;
	u32 qpn;
	u32 psn;

	u32 qkey, src_qpn;		/* DETH */
	u8 placement, selectivity;	/* FETH */
	bool standard_icrc;		/* for sending a FLUSH: see icrc.h */
	u8 syndrome;			/* AETH */
	u32 msn;
	u64 va;				/* RETH and AtomicETH */
	u32 rkey, length;
	u64 swap_add, compare;
	u64 original;			/* AtomicAckETH */
	u32 immediate;			/* or the key to invalidate */

	u32 payload_size;		/* of each, without the pad */
	u32 count;			/* packets in the train: mostly 1 */

	/* Set by parsing, and not read by building. */
	const u8 *payload;
	const u8 *const *later;		/* the payloads of a train's other packets */
	struct rxe_opcode is;
};

/* The packet's size with its pad and ICRC. */
static inline u32 rxe_packet_size(const struct rxe_packet *pkt)
{
	return rxe_opcodes[pkt->opcode].header_size + ((pkt->payload_size + 3) & ~3u) +
	       RXE_ICRC_SIZE;
}

static inline bool rxe_opcode_is_middle(u8 opcode)
{
	return rxe_opcodes[opcode].traits == RXE_PAYLOAD;
}

/* A train's payloads, as a cursor: runs of @size bytes with @gap bytes between them. */
struct rxe_payloads {
	u8 *at;
	u32 left;	/* of the present run */
	u32 size, gap;
	const u8 *const *next;	/* if not NULL, the later runs are at these places instead */
};

static inline struct rxe_payloads rxe_payloads_flat(const void *data, u32 size)
{
	return (struct rxe_payloads){ (u8 *)data, size, size, 0, NULL };
}

static inline struct rxe_payloads rxe_payloads_of(const struct rxe_packet *pkt, const u8 *first)
{
	return (struct rxe_payloads){ (u8 *)first, pkt->payload_size, pkt->payload_size,
				      (u32)sizeof(struct rxe_bth) + RXE_ICRC_SIZE, NULL };
}

/* Of a packet or train that was received. */
static inline struct rxe_payloads rxe_payloads_in(const struct rxe_packet *pkt)
{
	return (struct rxe_payloads){ (u8 *)pkt->payload, pkt->payload_size, pkt->payload_size, 0,
				      pkt->later };
}

static inline u32 rxe_payloads_size(const struct rxe_packet *pkt)
{
	return pkt->count * pkt->payload_size;
}

/* The BTH of the packet that follows @index places behind @first in a train. */
static inline struct rxe_bth rxe_bth_in_train(const struct rxe_bth *first, u32 index)
{
	struct rxe_bth bth = *first;

	bth.psn = cpu_to_be32((be32_to_cpu(first->psn) + index) & RXE_24_BITS);
	return bth;
}

/*
 * False if the bytes are no packet. An unknown opcode parses as a BTH of kind
 * RXE_KIND_NONE, since a responder owes it a NAK.
 */
bool rxe_packet_parse(struct rxe_packet *pkt, const u8 *bytes, u32 size);

/* Writes the headers and the pad, and returns where the payload belongs. */
u8 *rxe_packet_build(const struct rxe_packet *pkt, u8 *bytes);
/* Turns a built packet into a CNP, by its mark and its payload. */
void rxe_packet_finish_cnp(u8 *payload);

bool rxe_flush_is_valid(u8 placement, u8 selectivity, u32 length);

#endif
