// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/cpuhotplug.h>
#include <linux/interrupt.h>
#include <linux/wait_bit.h>

#include "engine/engine.h"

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
	struct rxe_engine *first, *last;
	bool running;
	struct tasklet_struct soon;
};

static DEFINE_PER_CPU(struct ready_list, ready_lists);
static struct workqueue_struct *engine_queue;
static int hotplug_state;

static bool claim_engine(struct rxe_engine *engine)
{
	return !(atomic_fetch_or(OWNED | PENDING, &engine->state) & OWNED);
}

static void make_ready(struct rxe_engine *engine)
{
	struct ready_list *list = this_cpu_ptr(&ready_lists);

	lockdep_assert_in_softirq();
	engine->next_ready = NULL;
	if (list->first)
		list->last->next_ready = engine;
	else
		list->first = engine;
	list->last = engine;
}

static struct rxe_engine *take_ready(struct ready_list *list)
{
	struct rxe_engine *engine = list->first;

	if (engine)
		list->first = engine->next_ready;
	return engine;
}

/* Runs an engine once, then gives it up or lists it again. Returns the cost. */
static int step_engine(struct rxe_engine *engine)
{
	bool has_turn;
	int cost;

	if (unlikely(atomic_fetch_andnot(PENDING, &engine->state) & STOP_WANTED)) {
		atomic_fetch_or(STOPPED, &engine->state);
		wake_up_var(&engine->state);
		return 0;
	}
	has_turn = rxe_hop_has_turn(&engine->sender.ticket);
	engine->budget = RUN_BUDGET;
	engine->run(engine);
	engine->mem.cached = NULL;
	/* A turn that came during the run has brought another run with it. */
	if (unlikely(has_turn))
		rxe_hop_end_turn(&engine->sender.ticket);

	cost = RUN_BUDGET - engine->budget + 1;
	if (engine->budget <= 0 || atomic_cmpxchg(&engine->state, OWNED, 0) != OWNED)
		make_ready(engine);
	return cost;
}

void rxe_engines_run(void)
{
	struct ready_list *list = this_cpu_ptr(&ready_lists);
	struct rxe_engine *engine;
	int budget = CPU_BUDGET;

	if (list->running)
		return;
	list->running = true;
	rcu_read_lock();
	while ((engine = take_ready(list))) {
		if (budget > 0)
			budget -= step_engine(engine);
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
	struct rxe_engine *engine;

	while ((engine = take_ready(per_cpu_ptr(&ready_lists, cpu))))
		queue_work(engine_queue, &engine->work);
	return 0;
}

void rxe_engines_run_soon(void)
{
	tasklet_schedule(this_cpu_ptr(&ready_lists.soon));
}

void rxe_engine_wake(struct rxe_engine *engine)
{
	if (claim_engine(engine))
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
	if (claim_engine(engine))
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

static void on_engine_timer(struct timer_list *timer)
{
	rxe_engine_wake(container_of(timer, struct rxe_engine, timer));
	rxe_engines_run();
}

static noinline __cold void report_drop(struct rxe_engine *engine, struct sk_buff *skb, u16 cause)
{
	rxe_batch_report(skb, engine->reader.party, &(struct rxe_facts){ .cause = cause });
}

/* False if the batch, with @waiting bytes before it, has to be dropped. */
static bool admit_batch(struct rxe_engine *engine, struct sk_buff *skb, u32 waiting)
{
	int limit = RXE_BACKLOG_LIMIT >> rxe_job_is_running(&engine->job);

	if (waiting < RXE_INBOX_LIMIT && rxe_batch_charge(skb, engine->sender.link, limit))
		return true;
	rxe_count(engine->mem.stats, backlog_drops);
	report_drop(engine, skb, RXE_CAUSE_backlog_full);
	WRITE_ONCE(engine->dropped, true);
	return false;
}

bool rxe_engine_post(struct rxe_engine *engine, struct sk_buff *skb)
{
	bool is_ours = claim_engine(engine), fits;

	if (is_ours) {
		make_ready(engine);
		/*
		 * An owner needs no inbox, unless other batches come first or a filter applies. The
		 * engine is not closed, since a closed one stays owned for ever.
		 */
		if (likely(!rxe_engine_has_packets(engine)) && !rxe_cgroups_filter_ingress()) {
			__skb_queue_tail(&engine->batches, skb);
			return true;
		}
	}
	spin_lock(&engine->inbox.lock);
	/*
	 * An empty inbox takes any batch. So most need not touch a counter that all CPUs
	 * share, and a request that is repeated gets its RNR NAK however full the device is.
	 */
	fits = !engine->closed &&
	       (likely(!engine->inbox_bytes) || admit_batch(engine, skb, engine->inbox_bytes));
	if (fits) {
		engine->inbox_bytes += skb->truesize;
		__skb_queue_tail(&engine->inbox, skb);
	}
	spin_unlock(&engine->inbox.lock);
	/* Also after a drop, which the owner may want to make up for. */
	if (!is_ours)
		rxe_engine_wake(engine);
	return fits;
}

static void empty_inbox(struct rxe_engine *engine)
{
	spin_lock(&engine->inbox.lock);
	skb_queue_splice_tail_init(&engine->inbox, &engine->batches);
	engine->inbox_bytes = 0;
	spin_unlock(&engine->inbox.lock);
}

/* A QP that has no hop yet is not connected, and takes no packet. */
static void filter_batches(struct rxe_engine *engine)
{
	const struct rxe_hop *hop = engine->sender.ticket.hop;
	struct sk_buff *skb, *next;

	skb_queue_walk_safe(&engine->batches, skb, next) {
		if (hop && rxe_cgroup_admits(hop->sk, skb))
			continue;
		if (hop)
			report_drop(engine, skb, RXE_CAUSE_ingress_filter);
		__skb_unlink(skb, &engine->batches);
		kfree_skb(skb);
		engine->budget--;
	}
}

/* A client on the same device hears what one on another would have heard. */
static bool left_before_cut(struct sk_buff *skb, const struct rxe_packet *pkt)
{
	return rxe_batch(skb)->same_device && rxe_kind_is_response(pkt->is.kind);
}

struct sk_buff *rxe_engine_read(struct rxe_engine *engine, struct rxe_packet *pkt)
{
	while (engine->budget > 0) {
		struct sk_buff *skb = skb_peek(&engine->batches);

		if (!skb) {
			if (skb_queue_empty_lockless(&engine->inbox))
				break;
			empty_inbox(engine);
			if (rxe_cgroups_filter_ingress())
				filter_batches(engine);
			continue;
		}
		engine->budget--;
		if (rxe_batch_read(skb, pkt, &engine->reader) &&
		    (!rxe_sender_is_silenced(&engine->sender) || left_before_cut(skb, pkt)))
			return skb;
		rxe_engine_consume(engine, skb, 1);
	}
	return NULL;
}

struct sk_buff *rxe_engine_next_batch(struct rxe_engine *engine)
{
	empty_inbox(engine);
	return skb_peek(&engine->batches);
}

void rxe_engine_drop_packets(struct rxe_engine *engine)
{
	empty_inbox(engine);
	__skb_queue_purge(&engine->batches);
}

struct sk_buff *rxe_engine_set_aside(struct rxe_engine *engine, struct sk_buff *skb, u32 waiting)
{
	__skb_unlink(skb, &engine->batches);
	/* A small batch would keep the whole of a large page that it was cut from. */
	if (skb->head_frag && skb->truesize < SZ_16K && rxe_job_is_running(&engine->job)) {
		struct sk_buff *copy = skb_copy(skb, GFP_ATOMIC | __GFP_NOWARN);

		if (copy) {
			rxe_batch(copy)->charged = NULL;
			rxe_batch(copy)->is_begun = false;
			consume_skb(skb);
			skb = copy;
		}
	}
	if (admit_batch(engine, skb, waiting))
		return skb;
	kfree_skb(skb);
	return NULL;
}

void rxe_engine_put_back(struct rxe_engine *engine, struct sk_buff *skb)
{
	skb = rxe_engine_set_aside(engine, skb, 0);
	if (skb)
		__skb_queue_head(&engine->batches, skb);
}

static void on_job_done(struct rxe_job *job)
{
	rxe_engine_kick(container_of(job, struct rxe_engine, job));
}

static void on_turn(struct rxe_ticket *ticket)
{
	rxe_engine_wake(container_of(ticket, struct rxe_engine, sender.ticket));
}

int rxe_engine_init(struct rxe_engine *engine, rxe_run_fn run,
		    struct rxe_link *link, struct rxe_party *party)
{
	engine->run = run;
	INIT_WORK(&engine->work, run_in_worker);
	rxe_job_init(&engine->job, on_job_done);
	timer_setup(&engine->timer, on_engine_timer, 0);
	skb_queue_head_init(&engine->inbox);
	__skb_queue_head_init(&engine->batches);
	engine->reader = (struct rxe_reader){ .stats = link->stats, .party = party, .last_id = U16_MAX };
	return rxe_sender_init(&engine->sender, link, party, on_turn);
}

void rxe_engine_stop(struct rxe_engine *engine)
{
	if (atomic_fetch_or(OWNED | STOP_WANTED, &engine->state) & OWNED)
		wait_var_event(&engine->state, atomic_read_acquire(&engine->state) & STOPPED);
	rxe_hop_leave(&engine->sender.ticket);
}

void rxe_engine_start(struct rxe_engine *engine)
{
	atomic_xchg(&engine->state, 0);
}

void rxe_engine_enter(void)
{
	local_bh_disable();
	rcu_read_lock();
}

void rxe_engine_leave(struct rxe_engine *engine)
{
	engine->mem.cached = NULL;
	rcu_read_unlock();
	if (this_cpu_read(ready_lists.first))
		rxe_engines_run_soon();
	local_bh_enable();
}

void rxe_engine_reset(struct rxe_engine *engine)
{
	rxe_job_cancel(&engine->job);
	timer_delete_sync(&engine->timer);
	engine->dropped = false;

	local_bh_disable();
	rxe_engine_drop_packets(engine);
	local_bh_enable();
}

void rxe_engine_close(struct rxe_engine *engine)
{
	spin_lock_bh(&engine->inbox.lock);
	engine->closed = true;
	spin_unlock_bh(&engine->inbox.lock);
	rxe_sender_destroy(&engine->sender);
}

int rxe_engines_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		tasklet_setup(per_cpu_ptr(&ready_lists.soon, cpu), run_in_tasklet);
	/* Storage runs over the engines. */
	engine_queue = alloc_workqueue("rxe", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!engine_queue)
		return -ENOMEM;
	hotplug_state = cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "rdma/rxe:dead", NULL,
						  on_dead_cpu);
	if (hotplug_state < 0)
		destroy_workqueue(engine_queue);
	return min(hotplug_state, 0);
}

void rxe_engines_exit(void)
{
	int cpu;

	cpuhp_remove_state_nocalls(hotplug_state);
	for_each_possible_cpu(cpu)
		tasklet_kill(per_cpu_ptr(&ready_lists.soon, cpu));
	destroy_workqueue(engine_queue);
}
