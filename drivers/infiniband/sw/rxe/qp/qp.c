// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/sched/task.h>

#include "qp/internal.h"

/* From 2 to 0xfffe. */
#define SHORT_NUMBERS (U16_MAX - 2)

LIST_HEAD(rxe_qps);
DEFINE_MUTEX(rxe_qps_lock);

static void attach_engine(struct rxe_qp *qp, struct rxe_engine *engine)
{
	engine->job.workers = qp->workers;
	engine->mem = (struct rxe_accessor){
		.keys = &qp->conn.port->keys,
		.pd = qp->conn.ibqp->pd,
		.user = qp->conn.party.user,
		.subject = qp->conn.subject,
		.stats = qp->conn.stats,
		.qpn = qp->conn.qpn,
		.actor = { .watch = &qp->conn.port->link.watch, .qpn = qp->conn.qpn },
	};
}

/* Some programs keep a QP number in 16 bits, so those numbers are used up first. */
static bool is_short(u32 number)
{
	return number > RXE_GSI_QPN && number < U16_MAX;
}

/*
 * A random number, or 0 if the draw is taken. Links may share an address, and then only
 * the number says whose a packet is. So it must be free on all links of the namespace.
 */
static u32 draw_qp_number(const struct rxe_link *own, bool wide)
{
	unsigned int short_numbers = 0;
	struct rxe_qp_table *table;
	struct rxe_link *link;
	u32 number;

	lockdep_assert_held(&rxe_qps_lock);

	guard(rcu)();
	list_for_each_entry_rcu(link, rxe_links_beside(own), node) {
		table = link->owner;
		short_numbers += table->short_numbers;
	}
	number = wide ? BIT(23) | rxe_number_draw(23) :
			rxe_number_draw(short_numbers < SHORT_NUMBERS ? 16 : 24);
	list_for_each_entry_rcu(link, rxe_links_beside(own), node) {
		table = link->owner;
		if (rxe_number_find(&table->qps, number, struct rxe_qp))
			return 0;
	}
	return number;
}

/* From here on, packets can find it. */
static int publish_qp(struct rxe_qp *qp)
{
	u32 number = RXE_GSI_QPN;
	bool wide;
	int err;

	guard(mutex)(&rxe_qps_lock);
	err = rxe_lab_is_on() ? rxe_qp_enter_lab(qp) : 0;
	if (err)
		return err;
	wide = qp->conn.subject && qp->conn.subject->checks & RXE_CHECK_WIDE_NUMBERS;
	while (!qp->conn.is_gsi && !(number = draw_qp_number(&qp->conn.port->link, wide)))
		cond_resched();
	qp->number.value = number;
	qp->conn.qpn = number;
	qp->conn.party.qpn = number;
	qp->conn.ibqp->qp_num = number;
	attach_engine(qp, &qp->requester.engine);
	attach_engine(qp, &qp->responder.engine);
	err = rxe_number_add(&qp->table->qps, &qp->number);
	if (!err) {
		qp->table->short_numbers += is_short(number);
		list_add_tail(&qp->node, &rxe_qps);
	} else if (rxe_subject_of(&qp->conn)) {
		rxe_qp_leave_lab(qp);
	}
	return err;
}

/* On return its engines are stopped for good. */
static void withdraw_qp(struct rxe_qp *qp)
{
	scoped_guard(mutex, &rxe_qps_lock) {
		rxe_number_remove(&qp->table->qps, &qp->number);
		qp->table->short_numbers -= is_short(qp->number.value);
		list_del(&qp->node);
		/* The lock keeps its session from ending. */
		if (rxe_subject_of(&qp->conn)) {
			rxe_qp_stop(qp);
			rxe_qp_settle(qp);
			rxe_qp_leave_lab(qp);
			return;
		}
	}
	rxe_qp_stop(qp);
}

/* A packet that has found the QP may still be reported in its name. */
static void free_after_readers(struct rcu_head *rcu)
{
	struct rxe_qp *qp = container_of(rcu, struct rxe_qp, rcu);

	rxe_party_destroy(&qp->conn.party);
	kfree(qp);
}

static void free_qp(struct rxe_qp *qp)
{
	rxe_requester_destroy(&qp->requester);
	rxe_responder_destroy(&qp->responder);
	rxe_hop_put(qp->conn.hop);
	rxe_cgroup_put(&qp->cgroup);
	if (qp->workers)
		rxe_workers_put(qp->workers);
	call_rcu(&qp->rcu, free_after_readers);
}

struct rxe_qp *rxe_qp_create(struct rxe_qp_table *table, const struct rxe_qp_parts *parts)
{
	struct rxe_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL_ACCOUNT);
	bool user = !parts->send_queue->limits.kernel;
	int err = -ENOMEM;
	bool failed;

	if (!qp)
		return ERR_PTR(err);
	mutex_init(&qp->lock);
	qp->table = table;
	/* A kernel consumer's QP, such as QP1, serves more than the task that happens to make it. */
	rxe_cgroup_get(&qp->cgroup, user ? current : &init_task);
	qp->conn = (struct rxe_connection){
		.port = table->port,
		.stats = table->port->link.stats,
		.ibqp = parts->ibqp,
		.service = parts->send_queue->limits.service,
		.is_gsi = parts->ibqp->qp_type == IB_QPT_GSI,
		.engines = { &qp->requester.engine, &qp->responder.engine },
		.mtu = RXE_MAX_MTU,
		.mtu_shift = ilog2(RXE_MAX_MTU),
	};
	rxe_party_init(&qp->conn.party, &table->port->link.record, user);
	failed = rxe_requester_init(&qp->requester, &qp->conn, parts->send_queue, parts->send_cq);
	failed |= rxe_responder_init(&qp->responder, &qp->conn, parts->recv_queue, parts->recv_cq);
	qp->workers = user ? rxe_workers_get() : NULL;
	if (!failed && (qp->workers || !user))
		err = publish_qp(qp);
	if (!err)
		return qp;
	free_qp(qp);
	return ERR_PTR(err);
}

int rxe_qp_destroy(struct rxe_qp *qp)
{
	/* Packets find the QP without a reference, so no group may outlive it. */
	if (READ_ONCE(qp->groups))
		return -EBUSY;
	if (rxe_subject_of(&qp->conn))
		rxe_qp_send_late(qp);
	withdraw_qp(qp);
	free_qp(qp);
	return 0;
}

void rxe_qp_stop(struct rxe_qp *qp)
{
	rxe_engine_stop(&qp->requester.engine);
	rxe_engine_stop(&qp->responder.engine);
}

void rxe_qp_start(struct rxe_qp *qp)
{
	/* A kernel consumer's handlers must not run inside its own verb. */
	void (*resume)(struct rxe_engine *engine) =
		qp->workers ? rxe_engine_kick : rxe_engine_defer;

	rxe_engine_start(&qp->requester.engine);
	rxe_engine_start(&qp->responder.engine);
	resume(&qp->requester.engine);
	resume(&qp->responder.engine);
}

enum ib_qp_state rxe_qp_state(const struct rxe_qp *qp)
{
	return READ_ONCE(qp->conn.state);
}

/*
 * The provider publishes requests before it rings, and leaves them there if that
 * fails. Refused ones must go, or they would run once the QP is ready. Returns
 * false if it has become ready meanwhile, and so may have begun them.
 */
static bool discard_early_sends(struct rxe_qp *qp)
{
	bool early;

	guard(mutex)(&qp->lock);
	rxe_qp_stop(qp);
	early = qp->conn.state < IB_QPS_RTS;
	if (early)
		rxe_requester_reset(&qp->requester);
	rxe_qp_start(qp);
	return early;
}

int rxe_qp_refuse(struct rxe_qp *qp, enum rxe_op verb, int err, struct rxe_facts *facts)
{
	return rxe_refuse_for(&qp->conn.party, verb, err, facts);
}

static noinline __cold int refuse_early_sends(struct rxe_qp *qp, enum ib_qp_state state)
{
	return rxe_qp_refuse(qp, RXE_OP_post_send, -EINVAL, RXE_FACTS(not_ready_to_send, state));
}

int rxe_qp_ring_doorbell(struct rxe_qp *qp)
{
	enum ib_qp_state state = rxe_qp_state(qp);

	if (unlikely(state < IB_QPS_RTS) && discard_early_sends(qp))
		return refuse_early_sends(qp, state);
	if (rxe_subject_of(&qp->conn))
		rxe_qp_ring_strictly(qp);
	rxe_requester_ring_doorbell(&qp->requester);
	/* Receives have no doorbell of their own. */
	if (unlikely(state == IB_QPS_ERR))
		rxe_engine_kick(&qp->responder.engine);
	return 0;
}

void rxe_qp_sends_posted(struct rxe_qp *qp)
{
	rxe_engine_defer(&qp->requester.engine);
}

void rxe_qp_recvs_posted(struct rxe_qp *qp)
{
	/* Through the queue's lock, the engine either finds these or ran before this test. */
	if (rxe_qp_state(qp) == IB_QPS_ERR)
		rxe_engine_defer(&qp->responder.engine);
}
