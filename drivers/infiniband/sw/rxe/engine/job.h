/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A job is work that may sleep, such as a page fault, done for an engine by a worker.
 * Each user has workers of their own, and one region can occupy only a few of them.
 * So a job that blocks holds up no other user, and seldom another region.
 */
#ifndef RXE_ENGINE_JOB_H
#define RXE_ENGINE_JOB_H

#include <linux/workqueue.h>

#include "mem/key.h"

#define RXE_JOBS_PER_USER	512
#define RXE_JOBS_PER_REGION	16

struct rxe_job;
struct rxe_workers;

/* Runs in a worker, and returns 0 or an error. */
typedef int rxe_job_function(struct rxe_job *job);

enum rxe_job_state {
	RXE_JOB_IDLE,
	RXE_JOB_RUNNING,
	RXE_JOB_DONE,
};

struct rxe_job {
	struct rxe_workers *workers;
	void (*done)(struct rxe_job *job);

	enum rxe_job_state state;
	rxe_job_function *function;
	struct rxe_accessor mem;
	struct rxe_range range;
	u32 psn;	/* of a FLUSH: its outcome says nothing of a later one */
	bool cancelled;
	int result;

	struct work_struct work;
	struct list_head waiting;	/* for a turn */
	struct rxe_region *turn;	/* where it has one; this holds a reference */
};

/* The calling user's workers, or NULL without memory. Both sleep. */
struct rxe_workers *rxe_workers_get(void);
void rxe_workers_put(struct rxe_workers *workers);

/* @done is called by the worker, each time a result is ready. */
void rxe_job_init(struct rxe_job *job, void (*done)(struct rxe_job *job));

/* Ends the job, and waits only if it has begun. It can then be used again. Sleeps. */
void rxe_job_cancel(struct rxe_job *job);

/* The rest is for the engine's owner. */

static inline bool rxe_job_is_running(struct rxe_job *job)
{
	/* Pairs with the job's release of its result. */
	return smp_load_acquire(&job->state) == RXE_JOB_RUNNING;
}

/* An outcome that is no longer wanted must not pass for a later job's. */
static inline void rxe_job_forget(struct rxe_job *job)
{
	if (!rxe_job_is_running(job))
		job->state = RXE_JOB_IDLE;
}

/*
 * Each starts the job and returns -EAGAIN. The owner repeats the call once it is
 * woken, and gets the outcome. After a fault that succeeds it has no need to.
 */
int rxe_job_fault(struct rxe_job *job, const struct rxe_accessor *mem);
int rxe_job_persist(struct rxe_job *job, const struct rxe_accessor *mem,
		    const struct rxe_range *range, u32 psn);

#endif
