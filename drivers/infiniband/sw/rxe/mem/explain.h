/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Why an access through a key has failed. Call these under RCU, with bottom halves off. */
#ifndef RXE_MEM_EXPLAIN_H
#define RXE_MEM_EXPLAIN_H

#include <rdma/rxe_cause.h>

#include "mem/key.h"

/* Each overwrites @facts. This is for an error of access.h or persist.h, in the accessor's fault. */
__cold void rxe_explain_access(struct rxe_accessor *acc, int err, struct rxe_facts *facts);
__cold void rxe_explain_invalidation(struct rxe_accessor *acc, u32 key, struct rxe_facts *facts);
__cold void rxe_explain_bind(struct rxe_accessor *acc, const struct rxe_wr *wr,
			     struct rxe_facts *facts);

#endif
