/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Work requests, decoded from the ring slots that rdma-core's provider fills.
 * A slot may change at any moment, so each field is read from it once.
 */
#ifndef RXE_ABI_WQE_H
#define RXE_ABI_WQE_H

#include <linux/in.h>
#include <linux/in6.h>
#include <linux/types.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_flush.h>
#include <rdma/rdma_user_rxe.h>

#include "wire/opcode.h"

#define RXE_MAX_SGE	32
#define RXE_MAX_INLINE	512

/* No user can post this one. It stands for IB_WR_REG_MR. */
#define RXE_WR_FAST_REGISTER 16

/* The values of enum ibv_send_flags and enum ib_send_flags. */
enum rxe_send_flag {
	RXE_SEND_FENCE = BIT(0),
	RXE_SEND_SIGNALED = BIT(1),
	RXE_SEND_SOLICITED = BIT(2),
	RXE_SEND_INLINE = BIT(3),
};

struct rxe_wr_limits {
	u8 service;
	bool kernel;
	u32 max_sge;
	u32 max_inline;
};

struct rxe_wr {
	u64 id;
	u8 opcode;
	u8 flags;	/* enum rxe_send_flag */
	u8 kind;	/* RXE_KIND_NONE: it sends nothing */
	u8 operation;	/* on the wire, if it takes one packet */
	u8 wc_opcode;
	u8 placement, selectivity;
	u8 num_sge;
	u32 length;
	u32 immediate;	/* or the key to invalidate */
	union {
		struct {
			u64 va, swap_add, compare;
			u32 rkey;
		} remote;
		struct {
			u32 qpn, qkey, ah_num;
		} ud;
		/* A window's binding, or a fast registration. */
		struct {
			u64 va, length;
			u32 region_key, old_key, new_key, access;
		} bind;
	};
};

enum rxe_wr_error {
	RXE_WR_OK,
	RXE_WR_BAD_OPERATION,
	RXE_WR_BAD_LENGTH,
};

/* Decodes all but the scatter list or inline data. @wr->id is always set. */
enum rxe_wr_error rxe_wr_decode(struct rxe_wr *wr, const struct rxe_send_wqe *slot,
				const struct rxe_wr_limits *limits);

/* The size of a decoded request's scatter list or inline data. */
static inline u32 rxe_wr_data_size(const struct rxe_wr *wr)
{
	return wr->flags & RXE_SEND_INLINE ? wr->length : wr->num_sge * sizeof(struct rxe_sge);
}

/* Copies that to @data, and settles the request's length. */
enum rxe_wr_error rxe_wr_decode_data(struct rxe_wr *wr, const struct rxe_send_wqe *slot,
				     void *data);

/* Copies a scatter list, and returns its length in bytes. */
u64 rxe_sges_decode(struct rxe_sge *sges, const struct rxe_sge *slot, u32 count);

#endif
