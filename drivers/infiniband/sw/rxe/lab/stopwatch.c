// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The scheduler's own accounts are too coarse, and count the time in which a hypervisor has taken
 * the CPU away. So a timer on the thread's CPU looks at what it has interrupted.
 */
#include <compat/kernel.h>
#include <linux/irq.h>
#include <linux/ptrace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "lab/stopwatch.h"

#define TICK_US		100
/*
 * Ticks are rarer while the thread is in its own code. In an emulator, the interrupt itself can
 * take most of a short tick, and the thread would be charged for time in which it hardly moved.
 */
#define LONG_TICK_US	250
/* A tick that does not find the thread in its own code is divided by one of these. */
#define IN_KERNEL	4
#define ASLEEP		8
#define IN_DISK_WAIT	16
#define IN_DOORBELL	32
/* A thread that cannot get a CPU is not awaited for longer than this. */
#define PATIENCE	HZ
#define MAX_THREADS	64
#define MAX_STALLS	3

static struct task_struct *thread_to_judge(struct rxe_stopwatch *watch)
{
	struct task_struct *thread;
	int looked = 0;

	if (!watch->any_thread)
		return watch->thread;
	if (same_thread_group(current, watch->thread))
		return current;
	for_each_thread(watch->thread, thread)
		if (task_is_running(thread) || ++looked == MAX_THREADS)
			return thread;
	return watch->thread;
}

/*
 * A thread that stands where the last tick found it may not have run at all, because a hypervisor
 * had its CPU. If it goes on standing there, it is spinning.
 */
static bool has_run(struct rxe_stopwatch *watch, unsigned long place)
{
	watch->stalls = place == watch->place ? watch->stalls + 1 : 0;
	watch->place = place;
	return !watch->stalls || watch->stalls > MAX_STALLS;
}

/* Adds one tick, chooses the length of the next, and returns the CPU that is to take it. */
static int count_tick(struct rxe_stopwatch *watch)
{
	struct task_struct *thread = thread_to_judge(watch);
	struct pt_regs *interrupted = get_irq_regs();
	unsigned int state = READ_ONCE(thread->__state);
	u32 tick = watch->tick;

	watch->tick = TICK_US;
	if (thread == current) {
		if (interrupted && user_mode(interrupted)) {
			watch->has_returned = true;
			if (has_run(watch, instruction_pointer(interrupted))) {
				watch->now += tick;
				watch->tick = clamp_t(s64, watch->alarm - watch->now, TICK_US,
						      LONG_TICK_US);
			}
		} else if (!softirq_count()) {
			/* With bottom halves off, it would be doing the device's work. */
			watch->now += tick / (watch->has_returned ? IN_KERNEL : IN_DOORBELL);
		}
	} else if (state == TASK_RUNNING) {
		return task_cpu(thread);
	} else if (state & TASK_UNINTERRUPTIBLE) {
		watch->now += tick / IN_DISK_WAIT;
	} else {
		watch->now = watch->sleep_ends_it ? watch->alarm : watch->now + tick / ASLEEP;
	}
	return smp_processor_id();
}

static enum hrtimer_restart on_tick(struct hrtimer *timer)
{
	struct rxe_stopwatch *watch = container_of(timer, struct rxe_stopwatch, timer);
	int cpu;

	guard(rcu)();
	guard(spinlock)(&watch->lock);
	if (watch->is_stopped)
		return HRTIMER_NORESTART;
	cpu = count_tick(watch);
	if (watch->now >= watch->alarm || time_after(jiffies, watch->give_up_at)) {
		watch->now = max(watch->now, watch->alarm);
		watch->is_ticking = false;
		tasklet_schedule(&watch->bell);
	} else if (cpu != smp_processor_id()) {
		queue_work_on(cpu, system_highpri_wq, &watch->move);
	} else {
		hrtimer_set_expires(timer, ktime_add_us(ktime_get(), watch->tick));
		return HRTIMER_RESTART;
	}
	return HRTIMER_NORESTART;
}

static void start_ticking(struct rxe_stopwatch *watch)
{
	lockdep_assert_held(&watch->lock);

	watch->tick = TICK_US;
	if (!watch->is_stopped)
		hrtimer_start(&watch->timer, TICK_US * NSEC_PER_USEC, HRTIMER_MODE_REL_PINNED_HARD);
}

static void on_other_cpu(struct work_struct *work)
{
	struct rxe_stopwatch *watch = container_of(work, struct rxe_stopwatch, move);

	guard(spinlock_irqsave)(&watch->lock);
	start_ticking(watch);
}

static void on_bell(struct tasklet_struct *tasklet)
{
	struct rxe_stopwatch *watch = container_of(tasklet, struct rxe_stopwatch, bell);

	watch->ring(watch->context);
}

bool rxe_stopwatch_passed(struct rxe_stopwatch *watch, u64 due, bool sleep_ends_it)
{
	guard(spinlock_irqsave)(&watch->lock);
	if (watch->now >= due)
		return true;
	watch->alarm = due;
	watch->sleep_ends_it = sleep_ends_it;
	if (!watch->is_ticking) {
		watch->is_ticking = true;
		watch->give_up_at = jiffies + PATIENCE + usecs_to_jiffies(due - watch->now);
		start_ticking(watch);
	}
	return false;
}

u64 rxe_stopwatch_read(struct rxe_stopwatch *watch)
{
	guard(spinlock_irqsave)(&watch->lock);
	return watch->now;
}

void rxe_stopwatch_follow(struct rxe_stopwatch *watch)
{
	struct task_struct *thread = get_task_struct(current);

	scoped_guard(spinlock_irqsave, &watch->lock) {
		swap(watch->thread, thread);
		watch->has_returned = false;
	}
	put_task_struct(thread);
}

void rxe_stopwatch_init(struct rxe_stopwatch *watch)
{
	spin_lock_init(&watch->lock);
	watch->thread = get_task_struct(current);
	rxe_hrtimer_setup(&watch->timer, on_tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	INIT_WORK(&watch->move, on_other_cpu);
	tasklet_setup(&watch->bell, on_bell);
}

void rxe_stopwatch_destroy(struct rxe_stopwatch *watch)
{
	scoped_guard(spinlock_irqsave, &watch->lock)
		watch->is_stopped = true;
	hrtimer_cancel(&watch->timer);
	cancel_work_sync(&watch->move);
	tasklet_kill(&watch->bell);
	put_task_struct(watch->thread);
}
