/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What each BTH opcode means and which headers follow it. */
#ifndef RXE_WIRE_OPCODE_H
#define RXE_WIRE_OPCODE_H

#include <linux/bits.h>
#include <linux/types.h>

/* An opcode is a service in its top three bits plus an operation. */
#define RXE_SERVICE_MASK 0xe0

enum rxe_service {
	RXE_RC = 0x00,
	RXE_UC = 0x20,
	RXE_UD = 0x60,
};

enum rxe_operation {
	RXE_SEND_FIRST = 0x00,
	RXE_SEND_MIDDLE,
	RXE_SEND_LAST,
	RXE_SEND_LAST_IMM,
	RXE_SEND_ONLY,
	RXE_SEND_ONLY_IMM,
	RXE_WRITE_FIRST,
	RXE_WRITE_MIDDLE,
	RXE_WRITE_LAST,
	RXE_WRITE_LAST_IMM,
	RXE_WRITE_ONLY,
	RXE_WRITE_ONLY_IMM,
	RXE_READ_REQUEST,
	RXE_READ_RESPONSE_FIRST,
	RXE_READ_RESPONSE_MIDDLE,
	RXE_READ_RESPONSE_LAST,
	RXE_READ_RESPONSE_ONLY,
	RXE_ACKNOWLEDGE,
	RXE_ATOMIC_ACKNOWLEDGE,
	RXE_COMPARE_SWAP,
	RXE_FETCH_ADD,
	RXE_SEND_LAST_INV = 0x16,
	RXE_SEND_ONLY_INV,
	RXE_FLUSH = 0x1c,
	RXE_ATOMIC_WRITE,
};

/* A congestion notification belongs to no service. Its payload is reserved, and zero. */
#define RXE_CNP		0x81
#define RXE_CNP_SIZE	16

enum rxe_kind {
	RXE_KIND_NONE,
	RXE_KIND_SEND,
	RXE_KIND_WRITE,
	/* Requests from here on take a credit and have a response of their own. */
	RXE_KIND_READ,
	RXE_KIND_ATOMIC,
	RXE_KIND_FLUSH,
	RXE_KIND_ATOMIC_WRITE,
	/* Responses. */
	RXE_KIND_ACK,
	RXE_KIND_READ_RESPONSE,
	RXE_KIND_ATOMIC_RESPONSE,
	/* Neither. */
	RXE_KIND_CNP,
};

enum rxe_trait {
	/* Headers, in wire order. */
	RXE_DETH = BIT(0),
	RXE_FETH = BIT(1),
	RXE_RETH = BIT(2),
	RXE_ATOMIC_ETH = BIT(3),
	RXE_AETH = BIT(4),
	RXE_ATOMIC_AETH = BIT(5),
	RXE_IMM = BIT(6),
	RXE_INV = BIT(7),

	RXE_PAYLOAD = BIT(8),
	RXE_FIRST = BIT(9),
	RXE_LAST = BIT(10),
	RXE_ONLY = RXE_FIRST | RXE_LAST,
};

struct rxe_opcode {
	u8 kind;	/* RXE_KIND_NONE: no such opcode */
	u8 header_size;	/* the BTH and the headers that follow it */
	u16 traits;
};

extern const struct rxe_opcode rxe_opcodes[256];

static inline bool rxe_opcode_is_unreliable(u8 opcode)
{
	return opcode & RXE_UC; /* UD has this bit too */
}

static inline bool rxe_kind_is_response(enum rxe_kind kind)
{
	return kind >= RXE_KIND_ACK && kind <= RXE_KIND_ATOMIC_RESPONSE;
}

static inline bool rxe_kind_takes_credit(enum rxe_kind kind)
{
	return kind >= RXE_KIND_READ && kind <= RXE_KIND_ATOMIC_WRITE;
}

/* One packet of the message whose single-packet operation is @only. */
u8 rxe_operation_at(enum rxe_operation only, bool first, bool last);

#endif
