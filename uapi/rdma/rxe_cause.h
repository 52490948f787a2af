/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR Linux-OpenIB) */
/* Why something failed: the codes in a completion's vendor_err, and the record of incidents. */
#ifndef RXE_CAUSE_H
#define RXE_CAUSE_H

#include <linux/types.h>

enum rxe_cause {
	RXE_CAUSE_none,
#define RXE_CAUSE(code, name, summary, detail, advice) RXE_CAUSE_##name = code,
#include "rxe_cause_table.h"
};

/* Both return an empty string for a code that is not in the table. */
static inline const char *rxe_cause_name(unsigned int cause)
{
	switch (cause) {
#define RXE_CAUSE(code, name, summary, detail, advice) case code: return #name;
#include "rxe_cause_table.h"
	}
	return "";
}

static inline const char *rxe_cause_summary(unsigned int cause)
{
	switch (cause) {
#define RXE_CAUSE(code, name, summary, detail, advice) case code: return summary;
#include "rxe_cause_table.h"
	}
	return "";
}

/*
 * The rest is private to the driver and the rxe-lab of its own version.
 *
 * Each read of this file gives the incidents that are new or have been repeated since the last
 * read, as struct rxe_listed_incident, in no order. It never waits. If they do not all fit, it
 * fails with EMSGSIZE. A reader without CAP_SYS_ADMIN gets only those of its own user's processes,
 * and those of no QP.
 */
#define RXE_INCIDENT_FILE "/proc/driver/rxe_incidents"

enum rxe_outcome {
	RXE_OUTCOME_FAILED,	/* a work request, at its own end */
	RXE_OUTCOME_REFUSED,	/* a peer's request, for good */
	RXE_OUTCOME_VERB,
	RXE_OUTCOME_FINDING,
	/* These can come in floods, and are kept apart so that they push out none of the others. */
	RXE_OUTCOME_DEFERRED,	/* a peer's request, by a NAK that asks for it again */
	RXE_OUTCOME_DROPPED,
	RXE_OUTCOME_UNSENT,
	RXE_OUTCOME_FAULT,
};

enum rxe_op {
	RXE_OP_none,
	RXE_OP_send,
	RXE_OP_write,
	RXE_OP_read,
	RXE_OP_atomic,
	RXE_OP_flush,
	RXE_OP_atomic_write,
	RXE_OP_recv,
	RXE_OP_bind,
	RXE_OP_local_inv,

	/* Verbs that a fault can fail. */
	RXE_OP_open_device,
	RXE_OP_alloc_pd,
	RXE_OP_reg_mr,
	RXE_OP_alloc_mw,
	RXE_OP_create_cq,
	RXE_OP_resize_cq,
	RXE_OP_create_srq,
	RXE_OP_modify_srq,
	RXE_OP_create_qp,
	RXE_OP_modify_qp,
	RXE_OP_create_ah,
	RXE_OP_attach_mcast,

	RXE_OP_detach_mcast,
	RXE_OP_destroy_qp,
	RXE_OP_dereg_mr,
	RXE_OP_advise_mr,
	RXE_OP_post_send,
	RXE_OP_post_recv,
	RXE_OP_mmap,
};

/* What beyond_limit speaks of. */
enum rxe_limit {
	RXE_LIMIT_OBJECTS,
	RXE_LIMIT_WR,
	RXE_LIMIT_SGE,
	RXE_LIMIT_INLINE,
	RXE_LIMIT_CQE,
	RXE_LIMIT_RD_ATOMIC,
	RXE_LIMIT_SRQ_LIMIT,
	RXE_LIMIT_PAGES,
};

#define RXE_FACT_WR_ID		1	/* wr_id is known */
#define RXE_FACT_LOCAL_KEY	2	/* the key is an lkey */

/* What is unknown, or does not apply, is 0. */
struct rxe_facts {
	__u64 wr_id;
	__u64 address, length;
	__u64 values[4];	/* see the cause's detail; a GID takes two */
	__u8 peer[16];		/* a GID */
	__u32 key;
	__u16 cause;
	__u16 status;		/* of the completion; a verb's errno */
	__u32 op;
	__u32 flags;
};

struct rxe_incident {
	__u64 first_serial;	/* names it */
	__u64 serial;		/* rises with each incident or repeat, on any device */
	__u64 time;		/* of the latest repeat, in nanoseconds since 1970 */
	__u64 count;
	struct rxe_facts facts;	/* of the first time */
	__u32 outcome;
	__u32 qpn;
	__u32 session;		/* of rxe-lab */
	__s32 pid;		/* 0 if it is the kernel's, or nobody's */
	char process[16];	/* empty if it is nobody's */
};

struct rxe_listed_incident {
	char device[64];
	struct rxe_incident incident;
};

#endif
