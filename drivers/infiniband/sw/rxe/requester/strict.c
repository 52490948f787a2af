// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * Strict mode at the requester. The doorbell takes each request out of the ring, notes where its
 * buffers are, and sums what it is to send. The engine starts it only once the posting thread has
 * run on for a while, and sums again before the last packet leaves. Until then the peer cannot
 * have answered, so the program cannot know that the buffer is free.
 */
#include <compat/crc32.h>
#include <linux/sched/signal.h>

#include "lab/subject.h"
#include "mem/access.h"
#include "mem/lab.h"
#include "mem/lines.h"
#include "requester/internal.h"

/* A request behind a signalled one waits anew, but no longer than this many delays in all. */
#define MAX_STAGGER	4
/* How many earlier requests are searched for a READ that needs a fence. */
#define MAX_LOOK_BACK	1024
/* A request whose doorbell never comes, or found no memory, goes on unchecked after this. */
#define DOORBELL_WAIT	HZ
#define BUFFER_SIZE	2048

struct rxe_posting {
	u64 due;		/* on the stopwatch */
	bool has_sum;
	u32 sum;		/* from the doorbell */
	u32 partial, summed;	/* the sum under way, and how many bytes it covers */
	u32 count;
	struct rxe_source sources[];
};

struct strict {
	u64 posted, last_due;
	bool last_is_signalled;
	u32 unsignalled;	/* in a row */
	u32 fetches;		/* unfinished READs and atomics */
	bool awaits_doorbell;
	unsigned long doorbell_by;
	u8 buffer[BUFFER_SIZE];
};

static bool fills_memory(const struct rxe_work *work)
{
	return work->wr.kind == RXE_KIND_READ || work->wr.kind == RXE_KIND_ATOMIC;
}

static bool has_list(const struct rxe_work *work)
{
	return !work->status && work->wr.num_sge;
}

static u32 local_access(const struct rxe_work *work)
{
	return fills_memory(work) ? IB_ACCESS_LOCAL_WRITE : RXE_ACCESS_LOCAL_READ;
}

static void find(struct rxe_requester *req, const struct rxe_work *work, enum rxe_check check,
		 struct rxe_facts *facts)
{
	rxe_describe_work(req, work, facts);
	if (has_list(work)) {
		facts->address = work->sges[0].addr;
		facts->key = work->sges[0].lkey;
		facts->flags |= RXE_FACT_LOCAL_KEY;
	}
	rxe_subject_find(req->conn->subject, check, facts);
}

/* Adds a slice to the sum under way. Returns as rxe_mem_gather(). */
static int sum_slice(struct rxe_requester *req, struct rxe_work *work)
{
	struct strict *strict = req->conn->subject->posting;
	struct rxe_posting *posting = work->posting;
	u32 end = min_t(u64, work->wr.length, (u64)posting->summed + RXE_SLICE);

	while (posting->summed < end) {
		u32 size = min_t(u32, end - posting->summed, BUFFER_SIZE);
		struct rxe_payloads to = rxe_payloads_flat(strict->buffer, size);
		int err = rxe_mem_gather(&req->engine.mem, work->sges, posting->summed, &to, size);

		if (err)
			return err;
		posting->partial = rxe_crc32(posting->partial, strict->buffer, size);
		posting->summed += size;
	}
	return 0;
}

static bool overlap(const struct rxe_posting *a, const struct rxe_posting *b)
{
	for (const struct rxe_source *x = a->sources; x < a->sources + a->count; x++)
		for (const struct rxe_source *y = b->sources; y < b->sources + b->count; y++)
			if (x->mm == y->mm && x->first <= y->last && y->first <= x->last)
				return true;
	return false;
}

/* A fence on any request in between also keeps this one behind the READ. */
static void check_fence(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_work *earlier = work;

	for (int looked = 0; looked < MAX_LOOK_BACK && earlier != rxe_oldest_work(req) &&
			     !(earlier->wr.flags & RXE_SEND_FENCE); looked++) {
		earlier = list_prev_entry(earlier, node);
		if (fills_memory(earlier) && earlier->posting &&
		    overlap(earlier->posting, work->posting)) {
			find(req, work, RXE_CHECK_FENCE, RXE_FACTS(missing_fence, earlier->wr.id));
			return;
		}
	}
}

/* A wrong key is left for the engine to find. */
static void locate_buffers(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_posting *posting = work->posting;
	u32 left = work->wr.length;

	for (const struct rxe_sge *sge = work->sges; left; sge++) {
		struct rxe_range range = { sge->addr, min(left, sge->length), sge->lkey,
					   local_access(work) };
		struct rxe_source *source = &posting->sources[posting->count];
		struct rxe_place place;

		left -= range.length;
		if (!range.length || rxe_mem_locate(&req->engine.mem, &range, &place))
			continue;
		*source = (struct rxe_source){ .first = place.address, .mm = place.mm,
					       .last = place.address + range.length - 1 };
		RB_CLEAR_NODE(&source->node);
		if (posting->has_sum)
			rxe_source_begin(req->conn->subject, source);
		posting->count++;
	}
}

static void set_due(struct rxe_side *side, struct strict *strict, struct rxe_posting *posting)
{
	u64 now = rxe_stopwatch_read(&side->stopwatch);
	u64 delay = rxe_side_lateness(side, strict->posted++);
	u64 after = strict->last_is_signalled ? max(strict->last_due, now) : now;

	posting->due = max(strict->last_due, min(after + delay, now + MAX_STAGGER * delay));
	strict->last_due = posting->due;
}

static void note_request(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_subject *subject = req->conn->subject;
	struct strict *strict = subject->posting;

	if (subject->checks & RXE_CHECK_LATE)
		set_due(&subject->requester, strict, work->posting);
	strict->last_is_signalled = rxe_is_signalled(req, work) || work->status;
	strict->unsignalled = strict->last_is_signalled ? 0 : strict->unsignalled + 1;
	strict->fetches += fills_memory(work);
	/* A queue of one slot is full after a single request, which may be all that is needed. */
	if (strict->unsignalled == req->queue->ring.mask && strict->unsignalled > 1)
		find(req, work, RXE_CHECK_SIGNAL, RXE_FACTS(never_signalled, strict->unsignalled));
	if (!has_list(work))
		return;
	work->posting->has_sum = !fills_memory(work) && subject->checks & RXE_CHECK_SEND_BUFFER;
	locate_buffers(req, work);
	if (!fills_memory(work) && strict->fetches)
		check_fence(req, work);
}

static void sum_at_doorbell(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_posting *posting = work->posting;

	/* A session's end waits for the QP's mutex, so no page is waited for here. */
	while (posting->has_sum && posting->summed < work->wr.length) {
		rxe_engine_enter();
		posting->has_sum = !sum_slice(req, work) && !fatal_signal_pending(current);
		rxe_engine_leave(&req->engine);
		cond_resched();
	}
	posting->sum = posting->partial;
	posting->partial = 0;
	posting->summed = 0;
}

/* The first request that no doorbell has seen. The engine may have listed some already. */
static struct rxe_work *list_new_works(struct rxe_requester *req)
{
	struct rxe_work *work, *first = NULL;

	list_for_each_entry_reverse(work, &req->works, node) {
		if (work->posting || work->started)
			break;
		first = work;
	}
	do {
		rxe_engine_enter();
		work = rxe_fetch_work(req);
		rxe_engine_leave(&req->engine);
		first = first ?: work;
		req->next = req->next ?: work;
		cond_resched();
	} while (work);
	return first;
}

void rxe_requester_ring_strictly(struct rxe_requester *req)
{
	struct rxe_subject *subject = req->conn->subject;
	struct strict *strict = subject->posting;
	struct rxe_work *work = list_new_works(req);

	rxe_stopwatch_follow(&subject->requester.stopwatch);
	/* ibv_post_send() rings even if the queue was full. */
	if (!work && strict->unsignalled == 1 && req->queue->ring.mask == 1)
		rxe_subject_find(subject, RXE_CHECK_SIGNAL, RXE_FACTS(never_signalled, 1));
	for (; work; work = rxe_work_after(req, work)) {
		work->posting = kzalloc(struct_size(work->posting, sources, work->wr.num_sge),
					GFP_KERNEL_ACCOUNT);
		if (!work->posting)
			return;
		rxe_engine_enter();
		note_request(req, work);
		rxe_engine_leave(&req->engine);
		sum_at_doorbell(req, work);
	}
}

void rxe_requester_end_lateness(struct rxe_requester *req)
{
	struct rxe_work *work;

	list_for_each_entry(work, &req->works, node)
		if (work->posting)
			work->posting->due = 0;
}

static bool awaits_doorbell(struct rxe_requester *req, struct strict *strict)
{
	if (!strict->awaits_doorbell)
		strict->doorbell_by = jiffies + DOORBELL_WAIT;
	strict->awaits_doorbell = time_before(jiffies, strict->doorbell_by);
	if (strict->awaits_doorbell)
		rxe_engine_wake_at(&req->engine, strict->doorbell_by);
	return strict->awaits_doorbell;
}

bool rxe_strict_may_start(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_subject *subject = req->conn->subject;
	struct strict *strict = subject->posting;
	struct rxe_engine *engine = &req->engine;
	struct rxe_facts facts = {};

	if (!work->posting)
		return !awaits_doorbell(req, strict);
	strict->awaits_doorbell = false;
	if (!rxe_stopwatch_passed(&subject->requester.stopwatch, work->posting->due, true))
		return false;
	if (!has_list(work))
		return true;
	rxe_describe_work(req, work, &facts);
	return rxe_mem_check_list(&engine->mem, work->sges, 0, work->wr.length, local_access(work),
				  &facts) != -EAGAIN ||
	       rxe_job_fault(&engine->job, &engine->mem) != -EAGAIN;
}

/* Returns whether the device has stored to none of them. */
static bool end_sources(struct rxe_subject *subject, struct rxe_posting *posting)
{
	bool untouched = true;

	for (u32 i = 0; i < posting->count; i++)
		untouched &= rxe_source_end(subject, &posting->sources[i]);
	posting->has_sum = false;
	return untouched;
}

bool rxe_strict_may_finish(struct rxe_requester *req, struct rxe_work *work)
{
	struct rxe_posting *posting = work->posting;
	int err;

	if (!posting || !posting->has_sum || req->cursor + 1 != work->end)
		return true;
	err = sum_slice(req, work);
	if (!err && posting->summed < work->wr.length) {
		req->engine.budget = 0;
		return false;
	}
	if (end_sources(req->conn->subject, posting) && !err && posting->partial != posting->sum)
		find(req, work, RXE_CHECK_SEND_BUFFER, RXE_FACTS(send_buffer_changed));
	return true;
}

void rxe_strict_forget(struct rxe_requester *req, struct rxe_work *work)
{
	struct strict *strict = req->conn->subject->posting;

	if (!work->posting)
		return;
	end_sources(req->conn->subject, work->posting);
	strict->fetches -= fills_memory(work);
	kfree(work->posting);
	work->posting = NULL;
}

void rxe_strict_reset(struct rxe_requester *req)
{
	struct strict *strict = req->conn->subject->posting;

	if (strict)
		strict->unsignalled = 0;
}

int rxe_requester_enter_lab(struct rxe_requester *req, struct rxe_subject *subject)
{
	if (!subject->checks)
		return 0;
	subject->posting = kzalloc(sizeof(struct strict), GFP_KERNEL_ACCOUNT);
	return subject->posting ? 0 : -ENOMEM;
}

void rxe_requester_leave_lab(struct rxe_requester *req)
{
	struct rxe_work *work;

	list_for_each_entry(work, &req->works, node) {
		local_bh_disable();
		rxe_strict_forget(req, work);
		local_bh_enable();
	}
	/* This frees the slots of unsignalled requests. */
	rxe_ring_consume(&req->queue->ring, 0);
	kfree(req->conn->subject->posting);
}
