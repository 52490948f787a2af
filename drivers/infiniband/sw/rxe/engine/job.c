// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/cred.h>

#include "mem/access.h"
#include "mem/persist.h"
#include "engine/job.h"

struct rxe_workers {
	struct list_head node;
	kuid_t user;
	unsigned int users;
	struct workqueue_struct *queue;
};

static LIST_HEAD(all_workers);
static DEFINE_MUTEX(workers_lock);

/* Guards the turns of every region and job. Only workers and verbs take it. */
static DEFINE_SPINLOCK(turns_lock);

struct rxe_workers *rxe_workers_get(void)
{
	struct rxe_workers *workers;

	guard(mutex)(&workers_lock);
	list_for_each_entry(workers, &all_workers, node)
		if (uid_eq(workers->user, current_uid()))
			goto found;
	workers = kzalloc(sizeof(*workers), GFP_KERNEL);
	if (!workers)
		return NULL;
	workers->user = current_uid();
	/* Jobs call filesystems, which may reclaim. So reclaim must not depend on them. */
	workers->queue = alloc_workqueue("rxe_job", WQ_UNBOUND, RXE_JOBS_PER_USER);
	if (!workers->queue) {
		kfree(workers);
		return NULL;
	}
	list_add(&workers->node, &all_workers);
found:
	workers->users++;
	return workers;
}

/* With the user's last QP, the last job has gone too. */
void rxe_workers_put(struct rxe_workers *workers)
{
	guard(mutex)(&workers_lock);
	if (--workers->users)
		return;
	list_del(&workers->node);
	destroy_workqueue(workers->queue);
	kfree(workers);
}

/* False if the job has to wait for a turn: it is then queued again when it gets one. */
static bool take_turn(struct rxe_job *job)
{
	struct rxe_region *region;
	u64 offset;

	if (job->turn)
		return true;
	/* Without a region the job fails at once. */
	region = rxe_mem_get_region(&job->mem, &job->range, &offset);
	if (!region)
		return true;

	guard(spinlock)(&turns_lock);
	if (region->jobs < RXE_JOBS_PER_REGION) {
		region->jobs++;
		job->turn = region;
		return true;
	}
	if (!job->cancelled)
		list_add_tail(&job->waiting, &region->waiting_jobs);
	/* The jobs that have turns keep the region. */
	rxe_region_put(region);
	return false;
}

static void pass_turn_on(struct rxe_job *job)
{
	struct rxe_region *region = job->turn;
	struct rxe_job *next;

	if (!region)
		return;
	guard(spinlock)(&turns_lock);
	job->turn = NULL;
	next = list_first_entry_or_null(&region->waiting_jobs, struct rxe_job, waiting);
	if (next) {
		list_del_init(&next->waiting);
		next->turn = region;
		queue_work(next->workers->queue, &next->work);
	} else {
		region->jobs--;
		rxe_region_put(region);
	}
}

static void run_job(struct work_struct *work)
{
	struct rxe_job *job = container_of(work, struct rxe_job, work);

	if (!take_turn(job))
		return;
	job->result = READ_ONCE(job->cancelled) ? -EACCES : job->function(job);
	pass_turn_on(job);
	/* Pairs with rxe_job_is_running(). */
	smp_store_release(&job->state, RXE_JOB_DONE);
	job->done(job);
}

void rxe_job_init(struct rxe_job *job, void (*done)(struct rxe_job *job))
{
	job->done = done;
	INIT_WORK(&job->work, run_job);
	INIT_LIST_HEAD(&job->waiting);
}

void rxe_job_cancel(struct rxe_job *job)
{
	WRITE_ONCE(job->cancelled, true);
	scoped_guard(spinlock, &turns_lock)
		list_del_init(&job->waiting);

	cancel_work_sync(&job->work);
	pass_turn_on(job);
	job->cancelled = false;
	job->state = RXE_JOB_IDLE;
}

static int start_job(struct rxe_job *job, rxe_job_function *function,
		     const struct rxe_accessor *mem, const struct rxe_range *range)
{
	/* A kernel consumer has no workers, since none of its own regions needs any. */
	if (!job->workers)
		return -EACCES;
	job->function = function;
	job->mem = *mem;
	job->mem.cached = NULL;
	job->range = *range;
	job->state = RXE_JOB_RUNNING;
	queue_work(job->workers->queue, &job->work);
	return -EAGAIN;
}

/* Whether the job has just ended, and was this one. The outcome is told once. */
static bool collect_job(struct rxe_job *job, rxe_job_function *function,
			const struct rxe_range *range)
{
	if (job->state != RXE_JOB_DONE || job->function != function ||
	    memcmp(&job->range, range, sizeof(*range)))
		return false;
	job->state = RXE_JOB_IDLE;
	return true;
}

static int fault_job(struct rxe_job *job)
{
	return rxe_mem_fault(&job->mem, &job->range);
}

int rxe_job_fault(struct rxe_job *job, const struct rxe_accessor *mem)
{
	if (rxe_job_is_running(job))
		return -EAGAIN;
	if (collect_job(job, fault_job, &mem->fault) && job->result)
		return -EACCES;
	return start_job(job, fault_job, mem, &mem->fault);
}

static int persist_job(struct rxe_job *job)
{
	return rxe_persist_slowly(&job->mem, &job->range, &job->cancelled);
}

int rxe_job_persist(struct rxe_job *job, const struct rxe_accessor *mem,
		    const struct rxe_range *range, u32 psn)
{
	if (rxe_job_is_running(job))
		return -EAGAIN;
	if (collect_job(job, persist_job, range) && job->psn == psn)
		return job->result;
	job->psn = psn;
	return start_job(job, persist_job, mem, range);
}
