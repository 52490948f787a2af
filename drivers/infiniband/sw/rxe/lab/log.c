// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * The undo log, of the stores that a power cut could lose. A cache line reaches the medium whole.
 * So once a store is durable, all earlier stores to its cache lines are durable too, and only later
 * ones stay in the log.
 */
#include <compat/copy.h>
#include <linux/slab.h>

#include "lab/internal.h"

/* The most pieces of one block that stay logged after a FLUSH. It bounds the next FLUSH's work. */
#define MAX_SURVIVORS 512
#define STEPS_PER_PACKET 32

/* The state of a walk over one block, newest piece first, that marks words as durable. */
struct durable_walk {
	u64 first, last;	/* the flushed range, as file positions */
	u32 qpn;
	u64 lines;		/* a mask of words whose earlier stores are all durable */
	/* The store that the walk is at, which may have several pieces, and its durable words. */
	struct rxe_watched_piece update;
	u64 words;
};

static u64 block_of(u64 position)
{
	return round_down(position, RXE_WATCH_BLOCK);
}

static u64 last_of(const struct rxe_watched_piece *piece)
{
	return piece->position + piece->length - 1;
}

/* A mask of the words from @first to @last, which must be in the same block. */
static u64 words_between(u64 first, u64 last)
{
	if (first > last)
		return 0;
	return GENMASK_ULL(last % RXE_WATCH_BLOCK / RXE_WATCH_WORD,
			   first % RXE_WATCH_BLOCK / RXE_WATCH_WORD);
}

/* Widens a mask of words to whole cache lines. Each byte of the mask is one line. */
static u64 whole_lines(u64 words)
{
	words |= words >> 4;
	words |= words >> 2;
	words |= words >> 1;
	return (words & 0x0101010101010101) * 0xff;
}

static struct rxe_piece *piece_at(struct rb_node *node)
{
	return rb_entry_safe(node, struct rxe_piece, place);
}

static bool lies_before(u64 object, u64 position, const struct rxe_piece *piece)
{
	if (object != piece->is.object)
		return object < piece->is.object;
	return block_of(position) < block_of(piece->is.position);
}

/* Within a block, a new piece goes last. */
static bool goes_before(struct rb_node *node, const struct rb_node *other)
{
	return lies_before(piece_at(node)->is.object, piece_at(node)->is.position,
			   rb_entry(other, struct rxe_piece, place));
}

/* The newest piece in that block, or else in the nearest one before it. */
static struct rxe_piece *newest_up_to(struct rxe_undo_log *log, u64 object, u64 position)
{
	struct rxe_piece *found = NULL;

	for (struct rb_node *node = log->by_place.rb_node; node;) {
		if (lies_before(object, position, piece_at(node))) {
			node = node->rb_left;
		} else {
			found = piece_at(node);
			node = node->rb_right;
		}
	}
	return found;
}

static size_t size_for(u32 length)
{
	return sizeof(struct rxe_piece) + 2 * length;
}

void rxe_log_advance(struct rxe_undo_log *log)
{
	log->cursor = list_is_last(&log->cursor->age, &log->by_age) ? NULL :
		      list_next_entry(log->cursor, age);
}

static void drop_piece(struct rxe_undo_log *log, struct rxe_piece *piece)
{
	if (log->cursor == piece)
		rxe_log_advance(log);
	if (!RB_EMPTY_NODE(&piece->place))
		rb_erase(&piece->place, &log->by_place);
	list_del(&piece->age);
	log->used -= kmalloc_size_roundup(size_for(piece->is.length));
	rxe_area_put(piece->area);
	kfree(piece);
}

static void evict_piece(struct rxe_undo_log *log, struct rxe_piece *piece)
{
	log->evicted += min_t(u32, piece->is.length, hweight64(piece->is.at_risk) * RXE_WATCH_WORD);
	drop_piece(log, piece);
}

static void mark_piece_durable(struct durable_walk *now, struct rxe_watched_piece *piece)
{
	if (piece->qpn != now->update.qpn || piece->message != now->update.message ||
	    piece->operation != now->update.operation) {
		now->lines |= whole_lines(now->words);
		now->words = 0;
		now->update = *piece;
	}
	/* The owner's stores belong to no connection, and any FLUSH writes them back. */
	if (!now->qpn || !piece->qpn || piece->qpn == now->qpn)
		now->words |= words_between(max(now->first, piece->position),
					    min(now->last, last_of(piece)));
	piece->at_risk &= ~(now->lines | now->words);
}

/* Marks the block's pieces, from @piece back to the oldest. Returns the piece before the block. */
static struct rxe_piece *mark_block(struct rxe_undo_log *log, struct rxe_piece *piece, u64 object,
				    u64 block, struct durable_walk now)
{
	unsigned int survivors = 0;

	while (piece && piece->is.object == object && block_of(piece->is.position) == block) {
		struct rxe_piece *earlier = piece_at(rb_prev(&piece->place));

		log->steps++;
		mark_piece_durable(&now, &piece->is);
		if (!piece->is.at_risk)
			drop_piece(log, piece);
		else if (++survivors > MAX_SURVIVORS)
			evict_piece(log, piece);
		piece = earlier;
	}
	return piece;
}

/*
 * @update can no longer be undone, so it counts as durable. So do the stores that share its cache
 * lines, from @earlier back to the oldest.
 */
static void mark_earlier(struct rxe_undo_log *log, struct rxe_piece *earlier,
			 const struct rxe_watched_piece *update)
{
	struct durable_walk now = { .first = U64_MAX, .lines = whole_lines(update->at_risk) };

	mark_block(log, earlier, update->object, block_of(update->position), now);
}

void rxe_log_persist(struct rxe_area *area, u32 qpn, u64 address, u64 length)
{
	struct rxe_undo_log *log = &area->watch->log;

	for (u64 end = address + length, next; address < end; address = next) {
		const struct rxe_extent *extent = rxe_area_extent(area, address);
		struct durable_walk now = { .qpn = qpn };
		struct rxe_piece *piece;

		next = min(end, extent->end);
		now.first = extent->position + (address - extent->address);
		now.last = now.first + (next - address - 1);
		piece = newest_up_to(log, extent->object, now.last);
		while (piece && piece->is.object == extent->object &&
		       piece->is.position >= block_of(now.first))
			piece = mark_block(log, piece, extent->object,
					   block_of(piece->is.position), now);
	}
}

void rxe_log_abandon(struct rxe_area *area)
{
	struct rxe_undo_log *log = &area->watch->log;
	struct rxe_piece *piece;

	/* The loop is safe: it frees only older pieces, which belong to other areas. */
	list_for_each_entry(piece, &log->by_age, age) {
		if (piece->area != area)
			continue;
		mark_earlier(log, piece_at(rb_prev(&piece->place)), &piece->is);
		rb_erase(&piece->place, &log->by_place);
		RB_CLEAR_NODE(&piece->place);
	}
}

void rxe_log_trim(struct rxe_undo_log *log)
{
	while (log->used > log->limit)
		evict_piece(log, list_first_entry(&log->by_age, struct rxe_piece, age));
}

void rxe_log_clear(struct rxe_undo_log *log)
{
	while (!list_empty(&log->by_age))
		drop_piece(log, list_first_entry(&log->by_age, struct rxe_piece, age));
	log->updated = 0;
	log->evicted = 0;
}

struct rxe_piece *rxe_log_add(struct rxe_area *area, const struct rxe_actor *actor, u64 address,
			      u32 length)
{
	const struct rxe_extent *extent = rxe_area_extent(area, address);
	struct rxe_undo_log *log = &area->watch->log;
	struct rxe_piece *piece = kmalloc(size_for(length), GFP_ATOMIC | __GFP_NOWARN);
	struct rxe_watched_piece update = {
		.object = extent->object,
		.position = extent->position + (address - extent->address),
		.address = address,
		.qpn = actor->qpn,
		.message = actor->message,
		.length = length,
		.operation = actor->operation,
	};

	lockdep_assert_held(&area->watch->lock);

	update.at_risk = words_between(update.position, last_of(&update));
	log->updated += length;
	if (!piece) {
		log->evicted += length;
		mark_earlier(log, newest_up_to(log, update.object, update.position), &update);
		return NULL;
	}
	piece->is = update;
	piece->area = area;
	piece->number = ++log->pieces;
	area->users++;
	log->used += kmalloc_size_roundup(size_for(length));
	list_add_tail(&piece->age, &log->by_age);
	rb_add(&piece->place, &log->by_place, goes_before);
	return piece;
}

static u64 address_in_area(const struct rxe_area *area, u64 offset)
{
	return area->extents[0].address + offset;
}

struct rxe_piece *rxe_watch_begin_store(struct rxe_actor *actor, struct rxe_area *area, u64 offset,
					const void *memory, u32 *size)
	__acquires(&actor->watch->lock)
{
	struct rxe_piece *piece = NULL;

	spin_lock(&actor->watch->lock);
	if (actor->watch->on) {
		*size = min_t(u32, *size, RXE_WATCH_BLOCK - offset % RXE_WATCH_BLOCK);
		piece = rxe_log_add(area, actor, address_in_area(area, offset), *size);
	}
	if (piece && !rxe_copy_checked(piece->bytes, memory, *size)) {
		evict_piece(&actor->watch->log, piece);
		return NULL;
	}
	return piece;
}

void rxe_watch_end_store(struct rxe_actor *actor, struct rxe_piece *piece, const void *memory)
	__releases(&actor->watch->lock)
{
	if (piece)
		rxe_copy(piece->bytes + piece->is.length, memory, piece->is.length);
	rxe_log_trim(&actor->watch->log);
	spin_unlock(&actor->watch->lock);
}

/*
 * Records, in each piece that is still at risk, the FLUSH that came closest to covering it. A QP's
 * FLUSH visits only the pieces logged since its last FLUSH, which bounds the cost.
 */
static void note_near_misses(struct rxe_actor *actor, struct rxe_area *area,
			     struct rxe_watched_flush flush, bool persistent)
{
	struct rxe_undo_log *log = &actor->watch->log;
	struct rxe_piece *piece;

	list_for_each_entry_reverse(piece, &log->by_age, age) {
		bool same_qp = piece->is.qpn == flush.qpn;
		bool overlaps = flush.address < piece->is.address + piece->is.length &&
				piece->is.address < flush.address + flush.length;

		if (piece->number <= actor->flushed_after)
			break;
		log->steps++;
		if (persistent)
			flush.miss = same_qp ? RXE_MISS_RANGE : overlaps ? RXE_MISS_QP : 0;
		else
			flush.miss = overlaps ? RXE_MISS_GLOBAL : 0;
		if (piece->area == area && flush.miss > piece->is.flush.miss)
			piece->is.flush = flush;
	}
	actor->flushed_after = log->pieces;
}

int rxe_watch_flush(struct rxe_actor *actor, struct rxe_area *area, u64 offset, u64 length,
		    bool persistent)
{
	struct rxe_watched_flush flush = { address_in_area(area, offset), length, actor->qpn };

	guard(spinlock)(&actor->watch->lock);
	actor->watch->log.steps = 0;
	if (persistent)
		rxe_log_persist(area, actor->qpn, flush.address, length);
	note_near_misses(actor, area, flush, persistent);
	return min_t(u64, actor->watch->log.steps / STEPS_PER_PACKET, S16_MAX);
}
