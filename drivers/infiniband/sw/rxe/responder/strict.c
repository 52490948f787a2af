// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Strict mode at the responder. A SEND is acknowledged at once, but its data and its completion are
 * late: they wait until the process has run on for a while, or until the next request, which must
 * not overtake them. A WRITE that may be reordered has its last cache line placed first, and is not
 * acknowledged until the rest has followed.
 *
 * Only data for pinned regions is late. It has to be placed when a QP or a session ends, under
 * locks that all QPs share, and so it must not need a page fault.
 */
#include "lab/subject.h"
#include "mem/access.h"
#include "mem/explain.h"
#include "mem/lab.h"
#include "responder/internal.h"

#define LINE_SIZE 64

struct strict {
	struct rxe_stash stash;
	bool is_write;		/* the stash is a WRITE's, and not the receive's */
	u32 key;		/* of that WRITE */
	bool is_last;		/* the packet at hand ends its message */
	bool is_waiting;	/* the whole message has come, and waits until it is due */
	u32 last_psn;		/* of a WRITE that waits */
	u64 due, messages;
	struct ib_wc wc;
	bool solicited;
};

static struct strict *strict_of(const struct rxe_responder *resp)
{
	return resp->conn->subject->placing;
}

/* A process that sleeps without having armed its CQ may be about to hear of the message otherwise. */
static bool is_due(struct rxe_responder *resp, struct strict *strict)
{
	return rxe_stopwatch_passed(&resp->conn->subject->responder.stopwatch, strict->due,
				    strict->is_write || READ_ONCE(resp->cq->armed));
}

static void begin_wait(struct rxe_responder *resp, struct strict *strict)
{
	struct rxe_side *side = &resp->conn->subject->responder;

	strict->is_waiting = true;
	strict->due = rxe_stopwatch_read(&side->stopwatch) +
		      rxe_side_lateness(side, strict->messages++);
	/* This starts the stopwatch, which wakes the engine when the message is due. */
	if (is_due(resp, strict))
		resp->engine.budget = 0;
}

static int store(struct rxe_responder *resp, u64 at, const void *bytes, u32 size)
{
	struct rxe_payloads from = rxe_payloads_flat(bytes, size);
	struct strict *strict = strict_of(resp);
	struct rxe_range range = { at, size, strict->key, IB_ACCESS_REMOTE_WRITE };

	if (strict->is_write)
		return rxe_mem_store(&resp->engine.mem, &range, &from, size);
	return rxe_mem_scatter(&resp->engine.mem, resp->recv->sges, at, &from, size);
}

/* What finds no room in the stash is placed at once. */
static int store_later(struct rxe_responder *resp, u64 at, const void *bytes, u32 size)
{
	struct strict *strict = strict_of(resp);
	struct rxe_chunk *chunk = rxe_stash_add(resp->conn->subject, &strict->stash, at, size,
						strict->is_last);

	if (!chunk)
		return store(resp, at, bytes, size);
	memcpy(chunk->bytes, bytes, size);
	return 0;
}

/* Returns 0, -EACCES or -EIO. */
static int empty_stash(struct rxe_responder *resp, struct strict *strict)
{
	struct rxe_chunk *chunk, *next;

	/* Nothing may reach memory once a simulated power cut has begun. */
	if (rxe_watch_silences(&resp->conn->port->link.watch, resp->engine.sender.era))
		rxe_stash_clear(resp->conn->subject, &strict->stash);
	list_for_each_entry_safe(chunk, next, &strict->stash.chunks, node) {
		int err = store(resp, chunk->at, chunk->bytes, chunk->size);

		/* The key has come to stand for an on-demand region. */
		if (err)
			return err == -EAGAIN ? -EACCES : err;
		rxe_stash_remove(resp->conn->subject, &strict->stash, chunk);
	}
	return 0;
}

void rxe_strict_abandon(struct rxe_responder *resp)
{
	struct strict *strict = strict_of(resp);

	if (!strict)
		return;
	rxe_stash_clear(resp->conn->subject, &strict->stash);
	strict->is_waiting = false;
}

/*
 * Places what is late, and completes the receive if its message is whole. The message has been
 * acknowledged, so a failure only ends the QP.
 */
static void finish_message(struct rxe_responder *resp, struct strict *strict)
{
	struct rxe_accessor *mem = &resp->engine.mem;
	bool completes = strict->is_waiting && !strict->is_write;
	int err;

	mem->pd = strict->is_write ? resp->conn->ibqp->pd : resp->recv_pd;
	err = empty_stash(resp, strict);
	if (err)
		rxe_explain_access(mem, err, &resp->facts);
	mem->pd = resp->conn->ibqp->pd;
	rxe_strict_abandon(resp);
	if (err) {
		rxe_report_verdict(resp, NULL, RXE_RECEIVE_BAD_KEY);
		rxe_end_by_verdict(resp, strict->is_write ? RXE_DENIED : RXE_RECEIVE_BAD_KEY);
	} else if (completes && rxe_push_receive(resp, &strict->wc, strict->solicited)) {
		rxe_end_by_verdict(resp, RXE_CQ_FULL);
	}
}

void rxe_responder_settle(struct rxe_responder *resp)
{
	struct strict *strict = strict_of(resp);

	if (strict && (strict->is_waiting || strict->stash.bytes))
		finish_message(resp, strict);
}

void rxe_responder_place_late(struct rxe_responder *resp)
{
	struct strict *strict = strict_of(resp);
	bool is_acknowledged = strict && strict->is_waiting && !strict->is_write;

	if (is_acknowledged && (!rxe_is_receiving(resp) || is_due(resp, strict)))
		finish_message(resp, strict);
	else if (!rxe_is_receiving(resp))
		rxe_strict_abandon(resp);
}

bool rxe_strict_holds(struct rxe_responder *resp)
{
	struct strict *strict = strict_of(resp);

	return strict->is_waiting && strict->is_write && !is_due(resp, strict);
}

static u32 right_for(u8 kind)
{
	if (kind == RXE_KIND_WRITE || kind == RXE_KIND_ATOMIC_WRITE)
		return IB_ACCESS_REMOTE_WRITE;
	return kind == RXE_KIND_READ ? IB_ACCESS_REMOTE_READ :
	       kind == RXE_KIND_ATOMIC ? IB_ACCESS_REMOTE_ATOMIC : 0;
}

static bool may_reorder(struct rxe_responder *resp, const struct rxe_range *range)
{
	u32 checks = resp->conn->subject->checks;
	struct rxe_place place;

	return !rxe_mem_locate(&resp->engine.mem, range, &place) && place.is_pinned &&
	       (checks & RXE_CHECK_REORDER_ALL ||
		(checks & RXE_CHECK_REORDER_RELAXED && place.is_relaxed)) &&
	       range->va % LINE_SIZE + range->length > LINE_SIZE;
}

enum rxe_verdict rxe_strict_admit(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct strict *strict = strict_of(resp);
	struct rxe_engine *engine = &resp->engine;
	struct rxe_facts facts = {};
	struct rxe_range range;

	if (strict->is_waiting && !strict->is_write)
		finish_message(resp, strict);
	if (!rxe_is_receiving(resp))
		return RXE_IGNORED;
	strict->is_last = pkt->is.traits & RXE_LAST;
	if (!(pkt->is.traits & RXE_FIRST) || (strict->is_waiting && pkt->psn == strict->last_psn))
		return RXE_DONE;

	/* On UC, a message may never have been finished. */
	rxe_strict_abandon(resp);
	strict->is_write = false;
	if (!right_for(pkt->is.kind))
		return RXE_DONE;
	rxe_describe_request(resp, pkt, &facts);
	range = (struct rxe_range){ pkt->va, facts.length, pkt->rkey, right_for(pkt->is.kind) };
	if (rxe_mem_check_mapping(&engine->mem, &range, &facts) == -EAGAIN &&
	    rxe_job_fault(&engine->job, &engine->mem) == -EAGAIN)
		return RXE_WAITING;
	strict->is_write = pkt->is.kind == RXE_KIND_WRITE && may_reorder(resp, &range);
	strict->key = pkt->rkey;
	return RXE_DONE;
}

int rxe_strict_receive(struct rxe_responder *resp, u32 offset, const void *bytes, u32 size)
{
	struct rxe_facts facts = { .op = RXE_OP_recv, .wr_id = resp->recv->id,
				   .flags = RXE_FACT_WR_ID, .length = resp->recv->length };
	int err = rxe_mem_check_list(&resp->engine.mem, resp->recv->sges, offset, size,
				     IB_ACCESS_LOCAL_WRITE, &facts);

	if (err || !size)
		return err;
	if (resp->conn->subject->checks & RXE_CHECK_LATE &&
	    rxe_mem_list_is_pinned(&resp->engine.mem, resp->recv->sges, offset + size))
		return store_later(resp, offset, bytes, size);
	return store(resp, offset, bytes, size);
}

bool rxe_strict_complete_later(struct rxe_responder *resp, const struct ib_wc *wc, bool solicited)
{
	struct strict *strict = strict_of(resp);

	if (!(resp->conn->subject->checks & RXE_CHECK_LATE) || wc->opcode != IB_WC_RECV)
		return false;
	strict->wc = *wc;
	strict->solicited = solicited;
	begin_wait(resp, strict);
	return true;
}

/* The last line may begin in the packet before, and then only this packet's part of it is early. */
static int place_last_line(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	u32 size = pkt->payload_size;
	u64 at = resp->write.va;
	u32 head = size - min_t(u32, size, (at + size - 1) % LINE_SIZE + 1);

	return store(resp, at + head, pkt->payload + head, size - head) ?:
	       head ? store_later(resp, at, pkt->payload, head) : 0;
}

bool rxe_strict_reorders(const struct rxe_responder *resp)
{
	return strict_of(resp) && strict_of(resp)->is_write;
}

int rxe_strict_write(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	struct strict *strict = strict_of(resp);
	int err;

	if (!strict->is_last)
		return store_later(resp, resp->write.va, pkt->payload, pkt->payload_size);
	if (!strict->is_waiting) {
		err = place_last_line(resp, pkt);
		if (err)
			return err;
		strict->last_psn = pkt->psn;
		begin_wait(resp, strict);
	}
	if (!is_due(resp, strict))
		return -EBUSY;
	strict->is_waiting = false;
	return empty_stash(resp, strict);
}

int rxe_responder_enter_lab(struct rxe_responder *resp, struct rxe_subject *subject)
{
	struct strict *strict;

	if (!subject->checks)
		return 0;
	strict = kzalloc(sizeof(*strict), GFP_KERNEL_ACCOUNT);
	if (!strict)
		return -ENOMEM;
	INIT_LIST_HEAD(&strict->stash.chunks);
	subject->placing = strict;
	return 0;
}

void rxe_responder_leave_lab(struct rxe_responder *resp)
{
	rxe_strict_abandon(resp);
	kfree(strict_of(resp));
}
