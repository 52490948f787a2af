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
 *     a key's gate, then an on-demand region's gate, then the watch's lock;
 *     a CQ's handler lock, then whatever the handler's verbs take;
 *     a socket's receiving lock, then an inbox's lock;
 *     a hop's lock;
 *   then a CQ's, a receive queue's, a send queue's or a session's lock;
 *   and last a stopwatch's or a record's.
 */
#ifndef RXE_ENGINE_ENGINE_H
#define RXE_ENGINE_ENGINE_H

#include <linux/timer.h>
#include <linux/workqueue.h>

#include "mem/key.h"
#include "net/batch.h"
#include "net/sender.h"
#include "engine/job.h"

/* What may wait in an inbox, in bytes of skb: a few windows of the largest packets. */
#define RXE_INBOX_LIMIT SZ_4M
/*
 * What may wait in all of a device's engines. Those that wait for a job stop at
 * half of it, so they cannot crowd out the others. Lost packets are sent again.
 */
#define RXE_BACKLOG_LIMIT SZ_64M

struct rxe_engine;
typedef void (*rxe_run_fn)(struct rxe_engine *engine);

struct rxe_engine {
	atomic_t state;
	rxe_run_fn run;
	/* Packets and the like left to this run. If it is used up, another follows. */
	int budget;
	struct rxe_engine *next_ready;
	struct work_struct work;
	struct timer_list timer;

	struct sk_buff_head inbox;	/* its lock also guards the next two fields */
	u32 inbox_bytes;
	bool closed;
	bool dropped;	/* a batch found no room; the owner may clear this */
	struct sk_buff_head batches;	/* the owner's, which come before the inbox's */

	struct rxe_reader reader;
	struct rxe_sender sender;
	struct rxe_accessor mem;
	struct rxe_job job;
};

int rxe_engines_init(void);
void rxe_engines_exit(void);

/* Sleeps. -ENOMEM; it must be closed even so. */
int rxe_engine_init(struct rxe_engine *engine, rxe_run_fn run,
		    struct rxe_link *link, struct rxe_party *party);

/* Runs the engines that this CPU has woken, now or in a tasklet. Bottom halves are off. */
void rxe_engines_run(void);
void rxe_engines_run_soon(void);

/* Has it run on this CPU at the next rxe_engines_run(). Bottom halves are off. */
void rxe_engine_wake(struct rxe_engine *engine);
/* Runs it now, from process context. */
void rxe_engine_kick(struct rxe_engine *engine);
/* Has a worker run it. Works in any context. */
void rxe_engine_defer(struct rxe_engine *engine);
/* With bottom halves off: hands it a batch, and wakes it. False if there was no room. */
bool rxe_engine_post(struct rxe_engine *engine, struct sk_buff *skb);

/* Waits to become its owner. Callers take turns under the QP's mutex. */
void rxe_engine_stop(struct rxe_engine *engine);
/* Gives it up again. The caller then kicks or defers it, as it may have missed a wake. */
void rxe_engine_start(struct rxe_engine *engine);
/* For a stopped engine: ends its job and drops its packets. Sleeps. */
void rxe_engine_reset(struct rxe_engine *engine);
/* For a stopped engine: no packet is taken from now on, and none can be sent. */
void rxe_engine_close(struct rxe_engine *engine);

/* Between these, whoever has stopped an engine may do its work. They turn bottom halves off. */
void rxe_engine_enter(void);
void rxe_engine_leave(struct rxe_engine *engine);

/* The rest is for the owner. */

static inline void rxe_engine_wake_at(struct rxe_engine *engine, unsigned long when)
{
	/* A timer that fires meanwhile wakes the engine, which then asks again. */
	if (!timer_pending(&engine->timer) || time_before(when, READ_ONCE(engine->timer.expires)))
		timer_reduce(&engine->timer, when);
}

struct sk_buff *rxe_engine_read(struct rxe_engine *engine, struct rxe_packet *pkt);
void rxe_engine_drop_packets(struct rxe_engine *engine);
/* The batch that would be read next, or NULL. */
struct sk_buff *rxe_engine_next_batch(struct rxe_engine *engine);

/*
 * Unlinks a batch that has to wait behind @waiting bytes, and charges it to the device.
 * Returns the batch or a copy of it; or NULL, if there was no room and it has been dropped.
 */
struct sk_buff *rxe_engine_set_aside(struct rxe_engine *engine, struct sk_buff *skb, u32 waiting);
/* The same, for a batch that stays the next to be read. */
void rxe_engine_put_back(struct rxe_engine *engine, struct sk_buff *skb);

static inline bool rxe_engine_has_packets(const struct rxe_engine *engine)
{
	return !skb_queue_empty(&engine->batches) || !skb_queue_empty_lockless(&engine->inbox);
}

/* Parses the next sound packet, and returns its batch; or NULL. It stays the next. */
static inline struct sk_buff *rxe_engine_peek(struct rxe_engine *engine, struct rxe_packet *pkt)
{
	return rxe_engine_has_packets(engine) ? rxe_engine_read(engine, pkt) : NULL;
}

/* For a packet that is in sequence: takes in the middle packets behind it, up to @limit. */
static inline void rxe_engine_peek_train(struct rxe_engine *engine, struct sk_buff *skb,
					 struct rxe_packet *pkt, u32 limit)
{
	if (!rxe_opcode_is_middle(pkt->opcode))
		return;
	rxe_batch_read_train(skb, pkt, &engine->reader, limit);
	engine->budget -= pkt->count - 1;
}

static inline void rxe_engine_consume(struct rxe_engine *engine, struct sk_buff *skb, u32 count)
{
	rxe_batch_advance(skb, count);
	if (rxe_batch_is_empty(skb)) {
		__skb_unlink(skb, &engine->batches);
		napi_consume_skb(skb, 1);
	}
}

#endif
