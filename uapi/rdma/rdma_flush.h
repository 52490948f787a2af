/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/*
 * The user ABI of FLUSH and ATOMIC WRITE. Headers before Linux 6.2 lack it,
 * and later ones declare it in enums, which the preprocessor cannot test. So
 * these names are distinct from both, and build beside either.
 */
#ifndef RDMA_FLUSH_H
#define RDMA_FLUSH_H

#include <linux/types.h>

#define RDMA_WR_FLUSH			14
#define RDMA_WR_ATOMIC_WRITE		15

#define RDMA_WC_FLUSH			8
#define RDMA_WC_ATOMIC_WRITE		9

#define RDMA_ACCESS_FLUSH_GLOBAL	(1 << 8)
#define RDMA_ACCESS_FLUSH_PERSISTENT	(1 << 9)

#define RDMA_DEVICE_FLUSH_GLOBAL	(1ULL << 38)
#define RDMA_DEVICE_FLUSH_PERSISTENT	(1ULL << 39)
#define RDMA_DEVICE_ATOMIC_WRITE	(1ULL << 40)

#define RDMA_ODP_SUPPORT_FLUSH		(1 << 6)
#define RDMA_ODP_SUPPORT_ATOMIC_WRITE	(1 << 7)

/* Placement types, a mask. */
#define RDMA_FLUSH_GLOBAL		(1 << 0)
#define RDMA_FLUSH_PERSISTENT		(1 << 1)

/* Selectivity levels. */
#define RDMA_FLUSH_RANGE		0
#define RDMA_FLUSH_REGION		1

/* Overlays the union "wr" of struct rxe_send_wr. */
struct rxe_flush_wr {
	__aligned_u64 remote_addr;
	__u32 length;	/* stays 0: the length is in rxe_dma_info */
	__u32 rkey;
	__u8 type;
	__u8 level;
};

#endif
