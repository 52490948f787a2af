// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Which requests and verbs a session's rules choose, and what they order for them. */
#include <linux/err.h>
#include <rdma/ib_verbs.h>

#include "lab/session.h"

#define MAX_MS (24 * 60 * 60 * MSEC_PER_SEC)

/* The statuses that a responder can cause. The last two are those of its receive. */
#define REMOTE_STATUSES							\
	(BIT(IB_WC_REM_ACCESS_ERR) | BIT(IB_WC_REM_INV_REQ_ERR) | BIT(IB_WC_REM_OP_ERR))
#define RECEIVE_STATUSES (BIT(IB_WC_LOC_LEN_ERR) | BIT(IB_WC_LOC_PROT_ERR))
#define RC_STATUSES							\
	(REMOTE_STATUSES | BIT(IB_WC_RETRY_EXC_ERR) | BIT(IB_WC_RNR_RETRY_EXC_ERR) |	\
	 BIT(IB_WC_BAD_RESP_ERR))

bool rxe_rule_is_valid(const struct rxe_rule *rule)
{
	switch (rule->fault) {
	case RXE_FAULT_ERROR:
		return rule->value <= IB_WC_GENERAL_ERR &&
		       (!rule->at_responder || !rule->value ||
			BIT(rule->value) & (REMOTE_STATUSES | RECEIVE_STATUSES));
	case RXE_FAULT_DELAY:
	case RXE_FAULT_PORT_DOWN:
		return rule->value <= MAX_MS;
	case RXE_FAULT_VERB:
		/* Higher numbers are the kernel's own, and some would restart the call. */
		return rule->value && rule->value < ERESTARTSYS;
	}
	return rule->fault > RXE_FAULT_NONE && rule->fault < RXE_FAULT_VERB;
}

/* Whether the fault can happen to this kind of request, at this end of this type of QP. */
static bool makes_sense(const struct rxe_rule *rule, enum ib_qp_type type, enum rxe_op op)
{
	bool is_reliable = type == IB_QPT_RC, has_packets = op < RXE_OP_recv;

	switch (rule->fault) {
	case RXE_FAULT_ERROR:
		if (rule->at_responder && BIT(rule->value) & RECEIVE_STATUSES)
			return op == RXE_OP_send;
		if (rule->at_responder)
			return is_reliable || (!rule->value && op == RXE_OP_send);
		return (is_reliable && has_packets) || !(BIT(rule->value) & RC_STATUSES);
	case RXE_FAULT_DROP:
	case RXE_FAULT_CORRUPT:
		return has_packets;
	case RXE_FAULT_DUPLICATE:
	case RXE_FAULT_REORDER:
		return has_packets && (is_reliable || !rule->at_responder);
	case RXE_FAULT_RNR:
		return has_packets && is_reliable;
	case RXE_FAULT_DEVICE_FATAL:
	case RXE_FAULT_QP_FATAL:
	case RXE_FAULT_CQ_OVERFLOW:
		/* Nothing would bring QP1 back. */
		return type != IB_QPT_GSI;
	}
	return rule->fault != RXE_FAULT_VERB;
}

static bool names_qp(const struct rxe_rule *rule, const struct rxe_subject *subject)
{
	/* QP1 carries everybody's connection requests, so a rule has to name it. */
	if (!rule->qp)
		return subject->ibqp->qp_type != IB_QPT_GSI;
	return rule->qp == (subject->session->plan.flags & RXE_PLAN_ALL ? subject->party->qpn :
									  subject->ordinal);
}

/* Counts one more candidate of rule @index. Returns its number if the rule chooses it, else 0. */
static u64 choose(struct rxe_session *session, u32 index, u32 qp, u64 place)
{
	const struct rxe_rule *rule = &session->plan.rules[index];
	u64 nth = atomic64_inc_return(&session->seen[index]), rest = 0;

	/* With both, it is the nth and then every so many. */
	if (rule->every)
		div64_u64_rem(nth - rule->nth, rule->every, &rest);
	if (nth < rule->nth || rest || (rule->nth && !rule->every && nth != rule->nth))
		return 0;
	/* By its place on its own QP, so that the way in which QPs interleave changes nothing. */
	return rxe_session_draw(session, index, qp, place ?: nth) < rule->chance ? nth : 0;
}

static u8 usual_status(const struct rxe_side *side, enum rxe_op op)
{
	if (side->subject->ibqp->qp_type != IB_QPT_RC || op >= RXE_OP_recv)
		return IB_WC_LOC_PROT_ERR;
	return side->is_responder ? IB_WC_REM_OP_ERR : IB_WC_RETRY_EXC_ERR;
}

/* False if an earlier rule has ordered something else in its place. */
static bool add_order(struct rxe_side *side, const struct rxe_rule *rule, enum rxe_op op)
{
	struct rxe_subject *subject = side->subject;
	struct rxe_orders *orders = &side->orders;

	switch (rule->fault) {
	case RXE_FAULT_ERROR:
		if (orders->status)
			return false;
		orders->status = rule->value ?: usual_status(side, op);
		break;
	case RXE_FAULT_DROP ... RXE_FAULT_CORRUPT:
		if (orders->packet_fault)
			return false;
		orders->packet_fault = rule->fault;
		orders->packet = rule->value ? rule->value - 1 :
				 rxe_session_draw(subject->session, RXE_LAB_MAX_RULES,
						  subject->ordinal, side->requests);
		break;
	case RXE_FAULT_DELAY:
		orders->until = (orders->is_delayed ? orders->until : jiffies + 1) +
				msecs_to_jiffies(rule->value);
		orders->is_delayed = true;
		break;
	case RXE_FAULT_HOLD:
		orders->is_held = true;
		break;
	case RXE_FAULT_SILENCE:
		orders->silences = true;
		break;
	case RXE_FAULT_RNR:
		orders->rnr_naks += rule->value;
		break;
	default:
		if (orders->event)
			return false;
		orders->event = rule->fault;
		orders->down_ms = rule->value;
	}
	return true;
}

void rxe_side_take_orders(struct rxe_side *side, struct rxe_facts *facts)
{
	struct rxe_subject *subject = side->subject;
	struct rxe_session *session = subject->session;

	side->orders = (struct rxe_orders){};
	side->has_orders = true;
	side->requests++;
	for (u32 i = 0; i < session->plan.rule_count; i++) {
		const struct rxe_rule *rule = &session->plan.rules[i];
		u64 nth;

		if (!(rule->ops & BIT_ULL(facts->op)) || !!rule->at_responder != side->is_responder ||
		    !names_qp(rule, subject) || !makes_sense(rule, subject->ibqp->qp_type, facts->op))
			continue;
		nth = choose(session, i, subject->ordinal, side->requests);
		if (!nth || !add_order(side, rule, facts->op))
			continue;
		atomic64_inc(&session->fired[i]);
		facts->cause = RXE_CAUSE_injected;
		facts->values[0] = i;
		facts->values[1] = rule->fault;
		facts->values[2] = nth;
		rxe_report(subject->party, RXE_OUTCOME_FAULT, facts);
	}
}

int rxe_lab_verb(const struct ib_device *ibdev, enum rxe_op verb, bool is_user)
{
	struct rxe_session *session;
	int err = 0;

	guard(rcu)();
	session = rxe_session_find(is_user);
	if (!session)
		return 0;
	if (is_user && rxe_outage_hits(session, ibdev, true))
		return -EIO;
	for (u32 i = 0; i < session->plan.rule_count; i++) {
		const struct rxe_rule *rule = &session->plan.rules[i];

		if (rule->fault == RXE_FAULT_VERB && rule->ops & BIT_ULL(verb) &&
		    choose(session, i, 0, 0) && !err) {
			atomic64_inc(&session->fired[i]);
			err = -(int)rule->value;
		}
	}
	return err;
}
