/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The transport headers of RoCEv2, as they lie on the wire. */
#ifndef RXE_WIRE_HEADERS_H
#define RXE_WIRE_HEADERS_H

#include <linux/bits.h>
#include <linux/types.h>

#define RXE_UDP_PORT		4791
#define RXE_DEFAULT_PKEY	0xffff
#define RXE_PKEY_FULL_MEMBER	0x8000
#define RXE_GSI_QPN		1
#define RXE_GSI_QKEY		0x80010000
#define RXE_MULTICAST_QPN	0xffffff
#define RXE_MAX_MESSAGE		0x80000000u
#define RXE_MAX_MTU		4096
#define RXE_ICRC_SIZE		4
#define RXE_GRH_SIZE		40
#define RXE_ATOMIC_SIZE		8

/* QP numbers, PSNs and MSNs each fill the low 24 bits of a word. */
#define RXE_24_BITS		0xffffffu

struct rxe_bth {
	u8 opcode;
	u8 flags;
	__be16 pkey;
	__be32 qpn;	/* the top byte holds congestion marks */
	__be32 psn;
} __packed;

#define RXE_BTH_SOLICITED	BIT(7)
#define RXE_BTH_PAD		GENMASK(5, 4)
#define RXE_BTH_VERSION		GENMASK(3, 0)
#define RXE_BTH_BECN		BIT(30)
#define RXE_BTH_ACK_REQUEST	BIT(31)

struct rxe_deth {
	__be32 qkey;
	__be32 src_qpn;
} __packed;

struct rxe_feth {
	__be32 bits;
} __packed;

#define RXE_FETH_PLACEMENT	GENMASK(3, 0)
#define RXE_FETH_SELECTIVITY	GENMASK(5, 4)

struct rxe_reth {
	__be64 va;
	__be32 rkey;
	__be32 length;
} __packed;

struct rxe_atomic_eth {
	__be64 va;
	__be32 rkey;
	__be64 swap_add;
	__be64 compare;
} __packed;

struct rxe_aeth {
	__be32 bits;
} __packed;

#define RXE_AETH_SYNDROME	GENMASK(31, 24)

struct rxe_atomic_aeth {
	__be64 original;
} __packed;

/* Immediate data, or a key to invalidate. */
struct rxe_immediate {
	__be32 value;
} __packed;

#define RXE_SYNDROME_KIND	0xe0
#define RXE_SYNDROME_VALUE	0x1f

enum rxe_syndrome {
	RXE_SYNDROME_ACK = 0x00,
	RXE_SYNDROME_RNR = 0x20,
	RXE_SYNDROME_NAK = 0x60,

	RXE_ACK_NO_CREDITS = RXE_SYNDROME_ACK | RXE_SYNDROME_VALUE,
	RXE_NAK_SEQUENCE = RXE_SYNDROME_NAK,
	RXE_NAK_INVALID_REQUEST,
	RXE_NAK_ACCESS,
	RXE_NAK_OPERATION,
};

#endif
