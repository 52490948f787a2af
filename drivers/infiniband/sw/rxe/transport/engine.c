// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/cpuhotplug.h>
#include <linux/interrupt.h>
#include <linux/wait_bit.h>

#include "mem/access.h"
#include "mem/persist.h"
#include "transport/engine.h"

#ifdef CONFIG_PREEMPT_RT
#error "the per-CPU lists and buffers need bottom halves that cannot be preempted"
#endif

enum {
	OWNED = BIT(0),
	PENDING = BIT(1),	/* something has happened since the run began */
	STOP_WANTED = BIT(2),
	STOPPED = BIT(3),	/* ownership has passed to whoever wanted the stop */
};

/* In packets: for one run, and for all runs before workers take over. */
#define RUN_BUDGET	192
#define CPU_BUDGET	640

/* Engines that this CPU owns. A wake only adds to it, so none can recurse. */
struct ready_list {
	struct list_head engines;
	bool running;
	struct tasklet_struct soon;
};

static DEFINE_PER_CPU(struct ready_list, ready_lists);
static struct workqueue_struct *engine_queue, *job_queue;
static int hotplug_state;

static bool claim(struct rxe_engine *engine)
{
	return !(atomic_fetch_or(OWNED | PENDING, &engine->state) & OWNED);
}

static void make_ready(struct rxe_engine *engine)
{
	lockdep_assert_in_softirq();
	list_add_tail(&engine->ready, this_cpu_ptr(&ready_lists.engines));
}

/* Runs an engine once, then gives it up or lists it again. Returns the cost. */
static int step(struct rxe_engine *engine)
{
	int cost;

	if (unlikely(atomic_fetch_andnot(PENDING, &engine->state) & STOP_WANTED)) {
		atomic_fetch_or(STOPPED, &engine->state);
		wake_up_var(&engine->state);
		return 0;
	}
	engine->budget = RUN_BUDGET;
	engine->run(engine);
	engine->mem.cached = NULL;

	cost = RUN_BUDGET - engine->budget + 1;
	if (engine->budget <= 0 || atomic_cmpxchg(&engine->state, OWNED, 0) != OWNED)
		make_ready(engine);
	return cost;
}

void rxe_engines_run(void)
{
	struct ready_list *list = this_cpu_ptr(&ready_lists);
	int budget = CPU_BUDGET;

	if (list->running)
		return;
	list->running = true;
	rcu_read_lock();
	while (!list_empty(&list->engines)) {
		struct rxe_engine *engine = list_first_entry(&list->engines, struct rxe_engine,
							     ready);

		list_del(&engine->ready);
		if (budget > 0)
			budget -= step(engine);
		else
			queue_work(engine_queue, &engine->work);
	}
	rcu_read_unlock();
	list->running = false;
}

static void run_in_tasklet(struct tasklet_struct *tasklet)
{
	rxe_engines_run();
}

/* Its tasklet has moved to another CPU, and will not see this list. */
static int on_dead_cpu(unsigned int cpu)
{
	struct rxe_engine *engine, *next;

	list_for_each_entry_safe(engine, next, per_cpu_ptr(&ready_lists.engines, cpu), ready) {
		list_del(&engine->ready);
		queue_work(engine_queue, &engine->work);
	}
	return 0;
}

void rxe_engines_run_soon(void)
{
	tasklet_schedule(this_cpu_ptr(&ready_lists.soon));
}

void rxe_engine_wake(struct rxe_engine *engine)
{
	if (claim(engine))
		make_ready(engine);
}

void rxe_engine_kick(struct rxe_engine *engine)
{
	local_bh_disable();
	rxe_engine_wake(engine);
	rxe_engines_run();
	local_bh_enable();
}

void rxe_engine_defer(struct rxe_engine *engine)
{
	if (claim(engine))
		queue_work(engine_queue, &engine->work);
}

/* Ownership came with the work item. */
static void run_in_worker(struct work_struct *work)
{
	local_bh_disable();
	make_ready(container_of(work, struct rxe_engine, work));
	rxe_engines_run();
	local_bh_enable();
}

static void on_timer(struct timer_list *timer)
{
	rxe_engine_wake(container_of(timer, struct rxe_engine, timer));
	rxe_engines_run();
}

bool rxe_engine_post(struct rxe_engine *engine, struct sk_buff *skb)
{
	bool fits;

	spin_lock(&engine->inbox.lock);
	fits = !engine->closed && engine->inbox_bytes < RXE_INBOX_LIMIT;
	if (fits) {
		engine->inbox_bytes += skb->truesize;
		__skb_queue_tail(&engine->inbox, skb);
	}
	spin_unlock(&engine->inbox.lock);
	if (fits)
		rxe_engine_wake(engine);
	return fits;
}

static void empty_inbox(struct rxe_engine *engine)
{
	spin_lock(&engine->inbox.lock);
	skb_queue_splice_tail_init(&engine->inbox, &engine->bursts);
	engine->inbox_bytes = 0;
	spin_unlock(&engine->inbox.lock);
}

struct sk_buff *rxe_engine_read(struct rxe_engine *engine, struct rxe_packet *pkt)
{
	while (engine->budget > 0) {
		struct sk_buff *skb = skb_peek(&engine->bursts);

		if (!skb) {
			if (skb_queue_empty_lockless(&engine->inbox))
				break;
			empty_inbox(engine);
			continue;
		}
		engine->budget--;
		if (rxe_burst_read(skb, pkt, engine->mem.stats))
			return skb;
		rxe_engine_consume(engine, skb, 1);
	}
	return NULL;
}

void rxe_engine_drop_packets(struct rxe_engine *engine)
{
	empty_inbox(engine);
	__skb_queue_purge(&engine->bursts);
}

static void run_job(struct work_struct *work)
{
	struct rxe_engine *engine = container_of(work, struct rxe_engine, job.work);
	struct rxe_job *job = &engine->job;

	job->result = job->persists ? rxe_persist_slowly(&job->mem, &job->range, &job->cancelled) :
				      rxe_mem_fault(&job->mem, &job->range);
	/* Pairs with rxe_job_is_running(). */
	smp_store_release(&job->state, RXE_JOB_DONE);
	rxe_engine_kick(engine);
}

static int start_job(struct rxe_engine *engine, const struct rxe_accessor *mem,
		     const struct rxe_range *range, bool persists)
{
	struct rxe_job *job = &engine->job;

	job->mem = *mem;
	job->mem.cached = NULL;
	job->range = *range;
	job->persists = persists;
	job->state = RXE_JOB_RUNNING;
	queue_work(job_queue, &job->work);
	return -EAGAIN;
}

/* Whether the job has just ended, and was this one. The outcome is told once. */
static bool collect(struct rxe_job *job, const struct rxe_range *range, bool persists)
{
	if (job->state != RXE_JOB_DONE || job->persists != persists ||
	    memcmp(&job->range, range, sizeof(*range)))
		return false;
	job->state = RXE_JOB_IDLE;
	return true;
}

int rxe_job_fault(struct rxe_engine *engine, const struct rxe_accessor *mem)
{
	if (rxe_job_is_running(engine))
		return -EAGAIN;
	if (collect(&engine->job, &mem->fault, false) && engine->job.result)
		return -EACCES;
	return start_job(engine, mem, &mem->fault, false);
}

int rxe_job_persist(struct rxe_engine *engine, const struct rxe_range *range, u32 psn)
{
	if (rxe_job_is_running(engine))
		return -EAGAIN;
	if (collect(&engine->job, range, true) && engine->job.psn == psn)
		return engine->job.result;
	engine->job.psn = psn;
	return start_job(engine, &engine->mem, range, true);
}

void rxe_engine_init(struct rxe_engine *engine, void (*run)(struct rxe_engine *engine))
{
	engine->run = run;
	INIT_WORK(&engine->work, run_in_worker);
	INIT_WORK(&engine->job.work, run_job);
	timer_setup(&engine->timer, on_timer, 0);
	skb_queue_head_init(&engine->inbox);
	__skb_queue_head_init(&engine->bursts);
}

void rxe_engine_stop(struct rxe_engine *engine)
{
	if (atomic_fetch_or(OWNED | STOP_WANTED, &engine->state) & OWNED)
		wait_var_event(&engine->state, atomic_read_acquire(&engine->state) & STOPPED);
}

void rxe_engine_start(struct rxe_engine *engine)
{
	atomic_xchg(&engine->state, 0);
}

void rxe_engine_reset(struct rxe_engine *engine)
{
	/* An engine that has never had a job has no accessor in it. */
	if (engine->job.mem.keys) {
		WRITE_ONCE(engine->job.cancelled, true);
		flush_work(&engine->job.work);
	}
	engine->job.cancelled = false;
	engine->job.state = RXE_JOB_IDLE;
	timer_delete_sync(&engine->timer);
	rxe_sender_release(&engine->sender);

	local_bh_disable();
	rxe_engine_drop_packets(engine);
	local_bh_enable();
}

void rxe_engine_close(struct rxe_engine *engine)
{
	spin_lock_bh(&engine->inbox.lock);
	engine->closed = true;
	spin_unlock_bh(&engine->inbox.lock);
	rxe_engine_reset(engine);
}

int rxe_engines_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		INIT_LIST_HEAD(per_cpu_ptr(&ready_lists.engines, cpu));
		tasklet_setup(per_cpu_ptr(&ready_lists.soon, cpu), run_in_tasklet);
	}
	/* Storage runs over the engines. Jobs call filesystems, which may reclaim. */
	engine_queue = alloc_workqueue("rxe", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!engine_queue)
		return -ENOMEM;
	job_queue = alloc_workqueue("rxe_job", WQ_UNBOUND, 0);
	if (job_queue) {
		hotplug_state = cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "rdma/rxe:dead",
							  NULL, on_dead_cpu);
		if (hotplug_state >= 0)
			return 0;
		destroy_workqueue(job_queue);
	}
	destroy_workqueue(engine_queue);
	return -ENOMEM;
}

void rxe_engines_exit(void)
{
	int cpu;

	cpuhp_remove_state_nocalls(hotplug_state);
	for_each_possible_cpu(cpu)
		tasklet_kill(per_cpu_ptr(&ready_lists.soon, cpu));
	destroy_workqueue(job_queue);
	destroy_workqueue(engine_queue);
}
