/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * An engine is one half of a QP. Whoever finds it idle owns it, and runs it
 * under RCU with bottom halves off; anyone else leaves a mark and goes away.
 * Only the owner touches its state, so that state has no lock. It never sleeps:
 * it hands such work to its job.
 *
 * Lock order, outermost first:
 *   a QP's mutex; ownership of its engines (a CPU runs one at a time);
 *   then one of
 *     a key's gate, then an on-demand region's gate;
 *     a CQ's handler lock, then whatever the handler's verbs take;
 *     a namespace's receiving lock, then an inbox's lock;
 *   and last a CQ's, a receive queue's or a kernel poster's lock.
 */
#ifndef RXE_TRANSPORT_ENGINE_H
#define RXE_TRANSPORT_ENGINE_H

#include <linux/timer.h>
#include <linux/workqueue.h>

#include "mem/key.h"
#include "net/burst.h"
#include "net/sender.h"

/* What may wait in an inbox, in bytes of skb: a few windows of the largest packets. */
#define RXE_INBOX_LIMIT SZ_4M

/* How many ticks an engine waits for a full netdev, before it takes packets for lost. */
#define RXE_MAX_REFUSALS 50

enum rxe_job_state {
	RXE_JOB_IDLE,
	RXE_JOB_RUNNING,
	RXE_JOB_DONE,
};

/* A page fault or a slow FLUSH. It runs beside the engine, and wakes it at the end. */
struct rxe_job {
	struct work_struct work;
	enum rxe_job_state state;
	bool persists;
	bool cancelled;
	int result;
	u32 psn;	/* of the FLUSH: its outcome says nothing of a later one */
	struct rxe_accessor mem;
	struct rxe_range range;
};

struct rxe_engine {
	atomic_t state;
	void (*run)(struct rxe_engine *engine);
	/* Packets and the like left to this run. If it is used up, another follows. */
	int budget;
	struct list_head ready;
	struct work_struct work;
	struct timer_list timer;

	struct sk_buff_head inbox;	/* its lock also guards the next two fields */
	u32 inbox_bytes;
	bool closed;
	struct sk_buff_head bursts;	/* taken from the inbox, and the owner's */

	struct rxe_sender sender;
	struct rxe_accessor mem;
	struct rxe_job job;
};

int rxe_engines_init(void);
void rxe_engines_exit(void);

void rxe_engine_init(struct rxe_engine *engine, void (*run)(struct rxe_engine *engine));

/* Has it run on this CPU at the next rxe_engines_run(). Bottom halves are off. */
void rxe_engine_wake(struct rxe_engine *engine);
/* Runs it now, from process context. */
void rxe_engine_kick(struct rxe_engine *engine);
/* Has a worker run it. Works in any context. */
void rxe_engine_defer(struct rxe_engine *engine);
/* Hands it a burst, and wakes it. False if there was no room. */
bool rxe_engine_post(struct rxe_engine *engine, struct sk_buff *skb);

/* Waits to become its owner. Callers take turns under the QP's mutex. */
void rxe_engine_stop(struct rxe_engine *engine);
/* Gives it up again. The caller then kicks or defers it, as it may have missed a wake. */
void rxe_engine_start(struct rxe_engine *engine);
/* For a stopped engine: ends its job and drops its packets; closing is for good. */
void rxe_engine_reset(struct rxe_engine *engine);
void rxe_engine_close(struct rxe_engine *engine);

/* The rest is for the owner. */

static inline void rxe_engine_wake_at(struct rxe_engine *engine, unsigned long when)
{
	timer_reduce(&engine->timer, when);
}

struct sk_buff *rxe_engine_read(struct rxe_engine *engine, struct rxe_packet *pkt);
void rxe_engine_drop_packets(struct rxe_engine *engine);

/* Parses the next sound packet, and returns its burst; or NULL. It stays the next. */
static inline struct sk_buff *rxe_engine_peek(struct rxe_engine *engine, struct rxe_packet *pkt)
{
	if (skb_queue_empty(&engine->bursts) && skb_queue_empty_lockless(&engine->inbox))
		return NULL;
	return rxe_engine_read(engine, pkt);
}

/* For a packet that is in sequence: takes in the middle packets behind it, up to @limit. */
static inline void rxe_engine_peek_train(struct rxe_engine *engine, struct sk_buff *skb,
					 struct rxe_packet *pkt, u32 limit)
{
	if (!rxe_opcode_is_middle(pkt->opcode))
		return;
	rxe_burst_read_train(skb, pkt, limit);
	engine->budget -= pkt->count - 1;
}

static inline void rxe_engine_consume(struct rxe_engine *engine, struct sk_buff *skb, u32 count)
{
	rxe_burst_advance(skb, count);
	if (rxe_burst_is_empty(skb)) {
		__skb_unlink(skb, &engine->bursts);
		napi_consume_skb(skb, 1);
	}
}

static inline bool rxe_job_is_running(struct rxe_engine *engine)
{
	/* Pairs with the job's release of its result. */
	return smp_load_acquire(&engine->job.state) == RXE_JOB_RUNNING;
}

/* An outcome that is no longer wanted must not pass for a later job's. */
static inline void rxe_job_forget(struct rxe_engine *engine)
{
	if (!rxe_job_is_running(engine))
		engine->job.state = RXE_JOB_IDLE;
}

/*
 * Each starts a job and returns -EAGAIN. The owner repeats the call once it is
 * woken, and gets the outcome. After a fault that succeeds it has no need to.
 */
int rxe_job_fault(struct rxe_engine *engine, const struct rxe_accessor *mem);
int rxe_job_persist(struct rxe_engine *engine, const struct rxe_range *range, u32 psn);

#endif
