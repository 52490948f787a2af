// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Starting and ending a session, and finding the one that a process is in. */
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "lab/session.h"

#define MAX_LATENESS USEC_PER_SEC

static LIST_HEAD(sessions);
static u32 sessions_made;
/* Guards those two, and each control file's session. It is taken before the ops' lock. */
static DEFINE_MUTEX(sessions_lock);

#define for_each_session(session) \
	list_for_each_entry_rcu(session, &sessions, node, lockdep_is_held(&sessions_lock))

/*
 * @child is the caller's ancestor just below @task, or NULL if @task is the caller. Older children
 * are left out, so that a server which was started beforehand stays free of faults.
 */
static bool leads(const struct rxe_session *session, struct task_struct *task,
		  struct task_struct *child)
{
	if (task_tgid(task) != session->leader)
		return false;
	return child ? child->group_leader->start_time >= session->started : session->plan.pid;
}

/* rxe-lab is a subreaper, so a daemon stays its descendant. The nearest session wins. */
static struct rxe_session *session_above_caller(void)
{
	struct task_struct *task = current, *child = NULL;
	struct rxe_session *session;

	for (; task != &init_task && pid_alive(task);
	     child = task, task = rcu_dereference(task->real_parent))
		for_each_session(session)
			if (leads(session, task, child))
				return session;
	return NULL;
}

static struct rxe_session *session_of_all(void)
{
	struct rxe_session *session;

	for_each_session(session)
		if (session->plan.flags & RXE_PLAN_ALL)
			return session;
	return NULL;
}

struct rxe_session *rxe_session_find(bool is_user)
{
	return (is_user ? session_above_caller() : NULL) ?: session_of_all();
}

struct rxe_session *rxe_session_of_caller(bool is_user)
{
	guard(rcu)();
	return rxe_session_find(is_user);
}

bool rxe_session_adopts(const struct rxe_session *session, const struct rxe_party *party)
{
	return session->plan.flags & RXE_PLAN_ALL ||
	       (session->plan.pid && party->process == session->leader);
}

struct rxe_terms rxe_lab_terms(bool is_user)
{
	struct rxe_session *session;

	guard(rcu)();
	session = rxe_session_find(is_user);
	if (!session)
		return (struct rxe_terms){};
	if (!is_user)
		return (struct rxe_terms){ .session = session->id };
	return (struct rxe_terms){ session->id, session->plan.checks, session->plan.limits };
}

struct rxe_limits rxe_lab_reported_limits(void)
{
	struct rxe_limits least = {};
	struct rxe_session *session;

	guard(rcu)();
	for_each_session(session) {
		least.wr = min_not_zero(least.wr, session->plan.limits.wr);
		least.sge = min_not_zero(least.sge, session->plan.limits.sge);
		least.rd_atomic = min_not_zero(least.rd_atomic, session->plan.limits.rd_atomic);
	}
	return least;
}

static int check_plan(const struct rxe_plan *plan)
{
	if (plan->flags & ~RXE_PLAN_ALL || plan->rule_count > RXE_LAB_MAX_RULES ||
	    plan->lateness > MAX_LATENESS)
		return -EINVAL;
	for (u32 i = 0; i < plan->rule_count; i++)
		if (!rxe_rule_is_valid(&plan->rules[i]))
			return -EINVAL;
	return plan->flags & RXE_PLAN_ALL && session_of_all() ? -EBUSY : 0;
}

static int start_session(struct file *file, const void __user *plan)
{
	struct rxe_session *session __free(kfree) = NULL;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (file->private_data)
		return -EALREADY;
	session = kzalloc(sizeof(*session), GFP_KERNEL);
	if (!session)
		return -ENOMEM;
	if (copy_from_user(&session->plan, plan, sizeof(session->plan)))
		return -EFAULT;
	err = check_plan(&session->plan);
	if (err)
		return err;
	session->leader = session->plan.pid ? find_get_pid(session->plan.pid) :
					      get_pid(task_tgid(current));
	if (!session->leader)
		return -ESRCH;
	session->id = ++sessions_made;
	session->started = ktime_get_ns();
	session->user = make_kuid(current_user_ns(), session->plan.uid);
	spin_lock_init(&session->lock);
	rxe_outages_init(session);

	static_branch_inc(&rxe_lab_key);
	list_add_rcu(&session->node, &sessions);
	rxe_lab_ops->adopt(session);
	rxe_lab_ops->limits_changed();
	file->private_data = no_free_ptr(session);
	return 0;
}

void rxe_session_close(struct file *file)
{
	struct rxe_session *session = file->private_data;

	if (!session)
		return;
	guard(mutex)(&sessions_lock);
	list_del_rcu(&session->node);
	synchronize_rcu_expedited();
	rxe_lab_ops->dismiss(session);
	rxe_outages_end(session);
	rxe_lab_ops->limits_changed();
	static_branch_dec(&rxe_lab_key);
	put_pid(session->leader);
	kfree(session);
}

static int tell_progress(struct rxe_session *session, void __user *to)
{
	struct rxe_progress progress = {};

	if (!session)
		return -ESRCH;
	progress.session = session->id;
	progress.qps = atomic_read(&session->qps);
	progress.findings = atomic64_read(&session->findings);
	for (int i = 0; i < RXE_LAB_MAX_RULES; i++) {
		progress.seen[i] = atomic64_read(&session->seen[i]);
		progress.fired[i] = atomic64_read(&session->fired[i]);
	}
	return copy_to_user(to, &progress, sizeof(progress)) ? -EFAULT : 0;
}

static int release_subject(struct rxe_subject *subject)
{
	int held = subject->requester.orders.is_held + subject->responder.orders.is_held;

	subject->requester.orders.is_held = false;
	subject->responder.orders.is_held = false;
	return held;
}

static int release_holds(void)
{
	struct rxe_session *own, *session;
	int held = -ESRCH;

	scoped_guard(rcu)
		own = session_above_caller();
	for_each_session(session)
		if (own ? session == own :
			  uid_eq(session->user, current_euid()) || capable(CAP_SYS_ADMIN))
			held = max(held, 0) + rxe_lab_ops->visit(session, release_subject);
	return held;
}

long rxe_session_command(struct file *file, unsigned int number, void __user *argument)
{
	guard(mutex)(&sessions_lock);
	switch (number) {
	case RXE_LAB_START:
		return start_session(file, argument);
	case RXE_LAB_PROGRESS:
		return tell_progress(file->private_data, argument);
	case RXE_LAB_RELEASE:
		return release_holds();
	}
	return -ENOTTY;
}
