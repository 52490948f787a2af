// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "abi/wqe.h"
#include "verbs/refuse.h"

int rxe_refuse(const struct rxe_call *call, int err, struct rxe_facts *facts)
{
	struct rxe_party caller;

	rxe_party_init(&caller, &rxe_port_of(call->ibdev)->link.record, call->is_user);
	caller.qpn = call->qpn;
	caller.session = rxe_terms_of_caller(call->is_user).session;
	rxe_refuse_for(&caller, call->verb, err, facts);
	rxe_party_destroy(&caller);
	return err;
}

int rxe_check_limit(const struct rxe_call *call, enum rxe_limit limit, u32 value, u32 least,
		    u32 most)
{
	if (value >= least && value <= most)
		return 0;
	return rxe_refuse(call, -EINVAL,
			  RXE_FACTS(beyond_limit, limit, value, value < least ? least : most));
}

int rxe_check_orders(const struct rxe_call *call)
{
	int err = rxe_lab_is_on() ? rxe_lab_verb(call->ibdev, call->verb, call->is_user) : 0;

	return err ? rxe_refuse(call, err, RXE_FACTS(injected)) : 0;
}

int rxe_admit(const struct rxe_call *call, enum rxe_object kind)
{
	/* The kernel's address handles are those of everybody's connection requests. */
	int err = call->is_user || kind != RXE_OBJECT_AH ? rxe_check_orders(call) : 0;

	if (err || atomic_add_unless(&to_rxe_device(call->ibdev)->objects[kind], 1, RXE_MAX_OBJECTS))
		return err;
	return rxe_refuse(call, -ENOMEM, RXE_FACTS(beyond_limit, RXE_LIMIT_OBJECTS,
						   RXE_MAX_OBJECTS + 1, RXE_MAX_OBJECTS));
}

struct rxe_limits rxe_limits_of(const struct rxe_call *call)
{
	return rxe_limits_within(rxe_terms_of_caller(call->is_user).limits);
}

struct rxe_limits rxe_limits_within(struct rxe_limits lower)
{
	return (struct rxe_limits){
		.wr = min_not_zero(lower.wr, (u32)RXE_MAX_WR),
		.sge = min_not_zero(lower.sge, (u32)RXE_MAX_SGE),
		.inline_bytes = min_not_zero(lower.inline_bytes, (u32)RXE_MAX_INLINE),
		.rd_atomic = min_not_zero(lower.rd_atomic, (u32)RXE_MAX_CREDITS),
	};
}

int rxe_path_from_attr(const struct rxe_call *call, const struct rdma_ah_attr *attr,
		       struct rxe_path *path)
{
	struct rxe_facts *facts;

	if (rdma_ah_get_ah_flags(attr) & IB_AH_GRH && attr->grh.sgid_attr &&
	    !rxe_port_path(rxe_port_of(call->ibdev), &attr->grh, path))
		return 0;
	facts = RXE_FACTS(gid_mismatch, attr->grh.sgid_index);
	memcpy(facts->peer, &attr->grh.dgid, sizeof(facts->peer));
	return rxe_refuse(call, -EINVAL, facts);
}
