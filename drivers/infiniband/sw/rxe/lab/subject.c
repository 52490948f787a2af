// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A subject's life, its findings, and the data that it holds back. */
#include <linux/sizes.h>
#include <linux/slab.h>

#include "lab/session.h"

/* Of a longer message, only this much and the last packet are placed late. */
#define MAX_STASH		SZ_2M
#define MAX_SESSION_STASH	SZ_64M

static void init_side(struct rxe_subject *subject, struct rxe_side *side, bool is_responder)
{
	side->subject = subject;
	side->is_responder = is_responder;
	rxe_stopwatch_init(&side->stopwatch);
	/* Receives have no doorbell, so the responder cannot know which thread awaits them. */
	side->stopwatch.any_thread = is_responder;
}

struct rxe_subject *rxe_subject_create(struct rxe_session *session, struct rxe_party *party,
				       struct ib_qp *ibqp, bool is_new)
{
	struct rxe_subject *subject = kzalloc(sizeof(*subject), GFP_KERNEL);

	if (!subject)
		return NULL;
	subject->session = session;
	subject->party = party;
	subject->ibqp = ibqp;
	subject->ordinal = atomic_inc_return(&session->qps);
	subject->checks = is_new && party->process ? session->plan.checks : 0;
	init_side(subject, &subject->requester, false);
	init_side(subject, &subject->responder, true);
	WRITE_ONCE(party->session, session->id);
	return subject;
}

void rxe_subject_destroy(struct rxe_subject *subject)
{
	WRITE_ONCE(subject->party->session, 0);
	rxe_stopwatch_destroy(&subject->requester.stopwatch);
	rxe_stopwatch_destroy(&subject->responder.stopwatch);
	kfree(subject);
}

static void reset_side(struct rxe_side *side)
{
	side->has_orders = false;
	side->orders = (struct rxe_orders){};
	side->tamper.fault = RXE_FAULT_NONE;
}

void rxe_subject_reset(struct rxe_subject *subject)
{
	subject->is_silenced = false;
	reset_side(&subject->requester);
	reset_side(&subject->responder);
}

bool rxe_subject_find(struct rxe_subject *subject, enum rxe_check check,
		      const struct rxe_facts *facts)
{
	if (!(subject->checks & check))
		return false;
	rxe_report(subject->party, RXE_OUTCOME_FINDING, facts);
	atomic64_inc(&subject->session->findings);
	return true;
}

/* From three to five quarters of the plan's. */
u32 rxe_side_lateness(const struct rxe_side *side, u64 nth)
{
	const struct rxe_subject *subject = side->subject;
	u32 mean = subject->session->plan.lateness;
	u32 draw = rxe_session_draw(subject->session, RXE_LAB_MAX_RULES + 1 + side->is_responder,
				    subject->ordinal, nth);

	return mean - mean / 4 + reciprocal_scale(draw, mean / 2 + 1);
}

struct rxe_chunk *rxe_stash_add(struct rxe_subject *subject, struct rxe_stash *stash, u64 at,
				u32 size, bool is_last)
{
	struct rxe_chunk *chunk;

	if (!is_last && (stash->bytes >= MAX_STASH ||
			 atomic_read(&subject->session->stashed) >= MAX_SESSION_STASH))
		return NULL;
	chunk = kmalloc(struct_size(chunk, bytes, size), GFP_NOWAIT | __GFP_NOWARN);
	if (!chunk)
		return NULL;
	chunk->at = at;
	chunk->size = size;
	list_add_tail(&chunk->node, &stash->chunks);
	stash->bytes += size;
	atomic_add(size, &subject->session->stashed);
	return chunk;
}

void rxe_stash_remove(struct rxe_subject *subject, struct rxe_stash *stash, struct rxe_chunk *chunk)
{
	stash->bytes -= chunk->size;
	atomic_sub(chunk->size, &subject->session->stashed);
	list_del(&chunk->node);
	kfree(chunk);
}

void rxe_stash_clear(struct rxe_subject *subject, struct rxe_stash *stash)
{
	struct rxe_chunk *chunk, *next;

	list_for_each_entry_safe(chunk, next, &stash->chunks, node)
		rxe_stash_remove(subject, stash, chunk);
}
