// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Making a QP a subject of a session, and an ordinary QP again. */
#include "qp/internal.h"
#include "queue/lab.h"

static void on_stopwatch(void *engine)
{
	rxe_engine_wake(engine);
	rxe_engines_run();
}

/* It stands in for the engine's own function, so that other QPs pay nothing for it. */
static void run_subject(struct rxe_engine *engine)
{
	struct rxe_qp *qp = container_of(engine->sender.party, struct rxe_qp, conn.party);
	bool is_responder = engine == &qp->responder.engine;

	if (is_responder)
		rxe_responder_place_late(&qp->responder);
	qp->plain_runs[is_responder](engine);
	rxe_lab_end_run(&qp->conn, engine);
}

static void set_subject(struct rxe_qp *qp, struct rxe_subject *subject)
{
	lockdep_assert_held(&rxe_qps_lock);

	WRITE_ONCE(qp->conn.subject, subject);
	for (int i = 0; i < ARRAY_SIZE(qp->conn.engines); i++) {
		struct rxe_engine *engine = qp->conn.engines[i];

		engine->mem.subject = subject;
		if (!subject) {
			engine->sender.side = NULL;
			engine->run = qp->plain_runs[i];
			continue;
		}
		engine->sender.side = i ? &subject->responder : &subject->requester;
		engine->sender.side->stopwatch.ring = on_stopwatch;
		engine->sender.side->stopwatch.context = engine;
		qp->plain_runs[i] = engine->run;
		engine->run = run_subject;
	}
}

void rxe_qp_settle(struct rxe_qp *qp)
{
	for (int i = 0; i < ARRAY_SIZE(qp->conn.engines); i++) {
		rxe_engine_enter();
		if (qp->conn.engines[i] == &qp->responder.engine)
			rxe_responder_settle(&qp->responder);
		rxe_sender_send_late(&qp->conn.engines[i]->sender);
		rxe_engine_leave(qp->conn.engines[i]);
	}
}

void rxe_qp_leave_lab(struct rxe_qp *qp)
{
	struct rxe_subject *subject = qp->conn.subject;

	rxe_requester_leave_lab(&qp->requester);
	rxe_responder_leave_lab(&qp->responder);
	set_subject(qp, NULL);
	rxe_subject_destroy(subject);
}

static int enter_session(struct rxe_qp *qp, struct rxe_session *session, bool is_new)
{
	struct rxe_subject *subject = rxe_subject_create(session, &qp->conn.party, qp->conn.ibqp,
							 is_new);

	if (!subject)
		return -ENOMEM;
	set_subject(qp, subject);
	if (!rxe_requester_enter_lab(&qp->requester, subject) &&
	    !rxe_responder_enter_lab(&qp->responder, subject))
		return 0;
	rxe_qp_leave_lab(qp);
	return -ENOMEM;
}

int rxe_qp_enter_lab(struct rxe_qp *qp)
{
	struct rxe_session *session = rxe_session_of_caller(qp->conn.party.process);

	return session ? enter_session(qp, session, true) : 0;
}

static bool is_in(const struct rxe_qp *qp, const struct rxe_session *session)
{
	return qp->conn.subject && qp->conn.subject->session == session;
}

/* Without memory, a QP is left out. */
void rxe_qps_adopt(struct rxe_session *session)
{
	struct rxe_qp *qp;

	guard(mutex)(&rxe_qps_lock);
	list_for_each_entry(qp, &rxe_qps, node) {
		if (qp->conn.subject || !rxe_session_adopts(session, &qp->conn.party))
			continue;
		guard(mutex)(&qp->lock);
		rxe_qp_stop(qp);
		enter_session(qp, session, false);
		rxe_qp_start(qp);
	}
}

/* Without @visit, each subject leaves the session. */
int rxe_qps_visit(struct rxe_session *session, int (*visit)(struct rxe_subject *subject))
{
	struct rxe_qp *qp;
	int sum = 0;

	guard(mutex)(&rxe_qps_lock);
	list_for_each_entry(qp, &rxe_qps, node) {
		if (!is_in(qp, session))
			continue;
		guard(mutex)(&qp->lock);
		rxe_qp_stop(qp);
		if (visit) {
			sum += visit(qp->conn.subject);
		} else {
			rxe_qp_settle(qp);
			rxe_qp_leave_lab(qp);
		}
		rxe_qp_start(qp);
		cond_resched();
	}
	return sum;
}

void rxe_qps_dismiss(struct rxe_session *session)
{
	rxe_qps_visit(session, NULL);
}

/* Calls @step with the requester stopped, and then runs that. */
static void step_strictly(struct rxe_qp *qp, void (*step)(struct rxe_requester *req))
{
	enum ib_qp_state state;

	guard(mutex)(&qp->lock);
	/* It may have been reset meanwhile, and then it has no PSNs to give to requests. */
	state = rxe_qp_state(qp);
	if (qp->conn.subject && qp->conn.subject->checks &&
	    (state == IB_QPS_RTS || state == IB_QPS_SQD)) {
		rxe_engine_stop(&qp->requester.engine);
		step(&qp->requester);
		rxe_engine_start(&qp->requester.engine);
		rxe_engine_kick(&qp->requester.engine);
	}
}

/* The buffers must be summed before the program runs on, so this cannot be left to another CPU. */
void rxe_qp_ring_strictly(struct rxe_qp *qp)
{
	step_strictly(qp, rxe_requester_ring_strictly);
}

/* A NIC sends in less time than it takes to change or destroy a QP, and programs rely on that. */
void rxe_qp_send_late(struct rxe_qp *qp)
{
	step_strictly(qp, rxe_requester_end_lateness);
}

void rxe_qp_note_change(struct rxe_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	struct rxe_subject *subject = qp->conn.subject;
	enum ib_mtu most = rxe_port_mtu(qp->conn.port);

	if (mask & IB_QP_STATE && attr->qp_state == IB_QPS_RESET)
		rxe_subject_reset(subject);
	if (mask & IB_QP_PATH_MTU && attr->path_mtu > most) {
		struct rxe_facts *facts = RXE_FACTS(path_mtu_exceeds_link, qp->conn.mtu,
						    ib_mtu_enum_to_int(most));

		facts->op = RXE_OP_modify_qp;
		rxe_subject_find(subject, RXE_CHECK_MTU, facts);
	}
}
