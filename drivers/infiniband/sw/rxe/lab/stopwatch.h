/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A stopwatch counts the time for which a thread runs. Strict mode waits on it, so that a program
 * gets a fair chance to make its mistake however busy the machine is.
 */
#ifndef RXE_LAB_STOPWATCH_H
#define RXE_LAB_STOPWATCH_H

#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/workqueue.h>

/* Its unit is a microsecond. */
struct rxe_stopwatch {
	/* Set these before the first wait. @ring is called with bottom halves off. */
	void (*ring)(void *context);
	void *context;
	bool has_returned;	/* the thread has been seen in its own code since the doorbell */
	bool any_thread;	/* follow whichever thread of the process can run */

	spinlock_t lock;	/* guards what follows, up to the timer */
	struct task_struct *thread;
	u64 now, alarm;
	u32 tick;		/* the length of the one that the timer is running for */
	unsigned long place;	/* where in its own code the thread was last seen */
	unsigned int stalls;	/* how often in a row it has been seen there again */
	unsigned long give_up_at;
	bool is_ticking, is_stopped, sleep_ends_it;

	struct hrtimer timer;
	struct work_struct move;
	struct tasklet_struct bell;
};

void rxe_stopwatch_init(struct rxe_stopwatch *watch);
/* Sleeps. */
void rxe_stopwatch_destroy(struct rxe_stopwatch *watch);

/* Counts the current thread's time from now on. */
void rxe_stopwatch_follow(struct rxe_stopwatch *watch);
u64 rxe_stopwatch_read(struct rxe_stopwatch *watch);
/*
 * Whether it has reached @due. If not, it rings when it has. With @sleep_ends_it, that is as soon
 * as the thread sleeps; without, a sleep counts for a fraction of its time.
 */
bool rxe_stopwatch_passed(struct rxe_stopwatch *watch, u64 due, bool sleep_ends_it);

#endif
