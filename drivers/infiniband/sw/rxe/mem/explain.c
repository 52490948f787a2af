// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The key is looked up again, so that a successful access pays nothing for this. Another user's key
 * passes for an unknown one, or a process could find out which keys exist by trying them.
 */
#include <linux/swab.h>

#include "cause/record.h"
#include "mem/explain.h"

static void judge_key(const struct rxe_accessor *acc, const struct rxe_key *key,
		      const struct rxe_range *range, struct rxe_facts *facts)
{
	u32 missing = range->access & ~key->access;

	if (!key->pd || !uid_eq(key->user, acc->user) ||
	    (key->value != range->key && key->kind == RXE_KEY_REGION))
		*facts = *RXE_FACTS(key_unknown);
	else if (key->pd != acc->pd)
		*facts = *RXE_FACTS(key_other_pd, key->pd->res.id, acc->pd->res.id);
	else if (rxe_key_is_window(key) && range->access & RXE_ACCESS_LOCAL)
		*facts = *RXE_FACTS(key_is_window);
	else if (key->value != range->key || (range->access && !key->access))
		*facts = *RXE_FACTS(key_invalidated);
	else if (key->qpn && key->qpn != acc->qpn)
		*facts = *RXE_FACTS(key_other_qp, key->qpn);
	else if (missing)
		*facts = *RXE_FACTS(key_lacks_right, missing);
	else if (range->length && !rxe_key_covers(key, range->va, range->length))
		*facts = *RXE_FACTS(key_out_of_range, range->va - key->va, key->length);
	else
		*facts = *RXE_FACTS(none);
}

static u16 look_at_key(const struct rxe_accessor *acc, const struct rxe_range *range,
		       struct rxe_facts *facts)
{
	struct rxe_key *key = rxe_number_find(&acc->keys->table, range->key >> 8, struct rxe_key);

	*facts = *RXE_FACTS(key_unknown);
	if (key) {
		rxe_gate_read_lock(&key->gate);
		judge_key(acc, key, range, facts);
		rxe_gate_read_unlock(&key->gate);
	}
	return facts->cause;
}

/* The cause is @otherwise, if the key allows the range. */
static void explain_range(struct rxe_accessor *acc, const struct rxe_range *range, u16 otherwise,
			  struct rxe_facts *facts)
{
	struct rxe_range swapped = { .key = swab32(range->key) };

	if (look_at_key(acc, range, facts) == RXE_CAUSE_key_unknown) {
		bool is_swapped = !look_at_key(acc, &swapped, facts);

		*facts = *RXE_FACTS(key_unknown);
		if (rxe_key_was_retired(acc, range->key))
			facts->cause = RXE_CAUSE_key_deregistered;
		else if (is_swapped)
			facts->cause = RXE_CAUSE_key_byte_order;
	}
	facts->cause = facts->cause ?: otherwise;
	facts->address = range->va;
	facts->key = range->key;
	facts->flags = range->access & RXE_ACCESS_LOCAL ? RXE_FACT_LOCAL_KEY : 0;
}

void rxe_explain_access(struct rxe_accessor *acc, int err, struct rxe_facts *facts)
{
	explain_range(acc, &acc->fault,
		      err == -EACCES ? RXE_CAUSE_page_fault_failed :
		      err == -EINVAL ? RXE_CAUSE_misaligned : RXE_CAUSE_medium_failed, facts);
}

void rxe_explain_invalidation(struct rxe_accessor *acc, u32 key, struct rxe_facts *facts)
{
	explain_range(acc, &(struct rxe_range){ .key = key }, RXE_CAUSE_key_not_invalidatable, facts);
}

void rxe_explain_bind(struct rxe_accessor *acc, const struct rxe_wr *wr, struct rxe_facts *facts)
{
	struct rxe_range range = rxe_bind_range(wr);

	*facts = *RXE_FACTS(bind_refused);
	if (wr->opcode == IB_WR_BIND_MW && range.length)
		explain_range(acc, &range, RXE_CAUSE_bind_refused, facts);
}
