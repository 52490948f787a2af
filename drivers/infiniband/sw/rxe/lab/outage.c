// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * A port that goes down, or a device that dies, for one session. Only that session's traffic stops.
 * But the RDMA core can send such an event only to all of a device's users.
 */
#include <rdma/ib_verbs.h>

#include "lab/session.h"

static void announce(struct ib_device *ibdev, enum ib_event_type type)
{
	struct ib_event event = { .device = ibdev, .event = type };

	if (type != IB_EVENT_DEVICE_FATAL)
		event.element.port_num = 1;
	if (ib_device_try_get(ibdev)) {
		ib_dispatch_event(&event);
		ib_device_put(ibdev);
	}
}

static void end_outage(struct rxe_outage *outage)
{
	struct ib_device *ibdev = outage->ibdev;
	bool was_fatal = outage->is_fatal;

	if (!ibdev)
		return;
	spin_lock_bh(&outage->session->lock);
	WRITE_ONCE(outage->ibdev, NULL);
	spin_unlock_bh(&outage->session->lock);
	if (!was_fatal)
		announce(ibdev, IB_EVENT_PORT_ACTIVE);
	put_device(&ibdev->dev);
}

/* The visit runs each subject's engines, which then see that their device is dead. */
static int only_wake(struct rxe_subject *subject)
{
	return 0;
}

static void on_outage_work(struct work_struct *work)
{
	struct rxe_outage *outage = container_of(work, struct rxe_outage, work.work);

	if (outage->is_fatal)
		rxe_lab_ops->visit(outage->session, only_wake);
	else
		end_outage(outage);
}

bool rxe_outage_hits(const struct rxe_session *session, const struct ib_device *ibdev,
		     bool only_fatal)
{
	for (int i = 0; i < RXE_MAX_OUTAGES; i++) {
		const struct rxe_outage *outage = &session->outages[i];

		/* Pairs with the release that begins it. */
		if (smp_load_acquire(&outage->ibdev) == ibdev && (!only_fatal || outage->is_fatal))
			return true;
	}
	return false;
}

void rxe_subject_begin_outage(struct rxe_subject *subject, bool is_fatal, u32 ms)
{
	struct rxe_session *session = subject->session;
	struct ib_device *ibdev = subject->ibqp->device;

	guard(spinlock)(&session->lock);
	if (rxe_outage_hits(session, ibdev, is_fatal))
		return;
	for (int i = 0; i < RXE_MAX_OUTAGES; i++) {
		struct rxe_outage *outage = &session->outages[i];

		if (outage->ibdev)
			continue;
		get_device(&ibdev->dev);
		outage->is_fatal = is_fatal;
		/* Pairs with rxe_outage_hits(). */
		smp_store_release(&outage->ibdev, ibdev);
		announce(ibdev, is_fatal ? IB_EVENT_DEVICE_FATAL : IB_EVENT_PORT_ERR);
		queue_delayed_work(system_long_wq, &outage->work,
				   is_fatal ? 0 : msecs_to_jiffies(ms));
		return;
	}
}

bool rxe_subject_is_silent(const struct rxe_subject *subject)
{
	return READ_ONCE(subject->is_silenced) ||
	       rxe_outage_hits(subject->session, subject->ibqp->device, false);
}

/* Nothing would bring QP1 back, so it is only silent. */
bool rxe_subject_is_dead(const struct rxe_subject *subject)
{
	return subject->ibqp->qp_type != IB_QPT_GSI &&
	       rxe_outage_hits(subject->session, subject->ibqp->device, true);
}

bool rxe_lab_port_is_down(const struct ib_device *ibdev)
{
	struct rxe_session *session;

	/* The core's workers must not store this state for everybody. */
	if (current->flags & PF_KTHREAD)
		return false;
	guard(rcu)();
	session = rxe_session_find(true);
	return session && rxe_outage_hits(session, ibdev, false);
}

void rxe_outages_init(struct rxe_session *session)
{
	for (int i = 0; i < RXE_MAX_OUTAGES; i++) {
		session->outages[i].session = session;
		INIT_DELAYED_WORK(&session->outages[i].work, on_outage_work);
	}
}

void rxe_outages_end(struct rxe_session *session)
{
	for (int i = 0; i < RXE_MAX_OUTAGES; i++) {
		cancel_delayed_work_sync(&session->outages[i].work);
		end_outage(&session->outages[i]);
	}
}
