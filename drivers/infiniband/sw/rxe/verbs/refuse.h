/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Refusing a verb with its cause, and the limits that a caller is held to. All work in any context. */
#ifndef RXE_VERBS_REFUSE_H
#define RXE_VERBS_REFUSE_H

#include "lab/lab.h"
#include "verbs/device.h"

/* One call of a verb. */
struct rxe_call {
	struct ib_device *ibdev;
	enum rxe_op verb;
	bool is_user;
	u32 qpn;	/* if it concerns one */
};

#define RXE_CALL(ibdev, verb, is_user) (&(struct rxe_call){ ibdev, RXE_OP_##verb, is_user })

/* Reports it, and returns @err. */
__cold int rxe_refuse(const struct rxe_call *call, int err, struct rxe_facts *facts);

/* For an error that says it all, such as -ENOMEM. It passes 0 on. */
static inline int rxe_refuse_if(const struct rxe_call *call, int err)
{
	return err ? rxe_refuse(call, err, RXE_FACTS(verb_failed)) : 0;
}

/* The rest return 0, or an error that has been reported. This one is -EINVAL. */
int rxe_check_limit(const struct rxe_call *call, enum rxe_limit limit, u32 value, u32 least,
		    u32 most);
/* Fails the call if rxe-lab has ordered that. */
int rxe_check_orders(const struct rxe_call *call);
/* The same; and counts one more object, unless the device has as many as it may. */
int rxe_admit(const struct rxe_call *call, enum rxe_object kind);

/* The device's own limits, or the lower ones of the caller's session. */
struct rxe_limits rxe_limits_of(const struct rxe_call *call);

/* Converts an address that a verb was given; or returns -EINVAL. */
int rxe_path_from_attr(const struct rxe_call *call, const struct rdma_ah_attr *attr,
		       struct rxe_path *path);

#endif
