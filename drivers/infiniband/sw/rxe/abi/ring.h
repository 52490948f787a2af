/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A ring of slots that a user may have mapped, and may scribble on. Of its
 * header only the other side's index is read, and that is masked.
 */
#ifndef RXE_ABI_RING_H
#define RXE_ABI_RING_H

#include <linux/in.h>
#include <linux/in6.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe.h>

struct rxe_ring {
	struct rxe_queue_buf *buf;
	u32 mask;	/* also the capacity: one slot stays free */
	u32 shift;
	u32 produced, consumed;	/* each is used only by the side that moves it */
	struct rdma_user_mmap_entry *mapping;	/* NULL: a kernel consumer's ring */
};

static inline void *rxe_ring_slot(const struct rxe_ring *ring, u32 index)
{
	return ring->buf->data + ((size_t)(index & ring->mask) << ring->shift);
}

/* How many slots are filled, from @index on. */
static inline u32 rxe_ring_filled_from(const struct rxe_ring *ring, u32 index)
{
	/* Pairs with the producer's release: the slots are read after the index. */
	return (smp_load_acquire(&ring->buf->producer_index) - index) & ring->mask;
}

static inline u32 rxe_ring_filled(const struct rxe_ring *ring)
{
	return rxe_ring_filled_from(ring, ring->consumed);
}

static inline void rxe_ring_consume(struct rxe_ring *ring, u32 count)
{
	ring->consumed += count;
	/* The slots have been read before the producer may reuse them. */
	smp_store_release(&ring->buf->consumer_index, ring->consumed & ring->mask);
}

static inline void rxe_ring_discard(struct rxe_ring *ring)
{
	rxe_ring_consume(ring, rxe_ring_filled(ring));
}

/* For the producer: how many of its slots have not been consumed. */
static inline u32 rxe_ring_unconsumed(const struct rxe_ring *ring)
{
	/* Pairs with the consumer's release: a slot is written after it was read. */
	return (ring->produced - smp_load_acquire(&ring->buf->consumer_index)) & ring->mask;
}

/* The slot to fill next, or NULL if the ring is full. */
static inline void *rxe_ring_free_slot(const struct rxe_ring *ring)
{
	return rxe_ring_unconsumed(ring) == ring->mask ? NULL : rxe_ring_slot(ring, ring->produced);
}

/* Counts that slot as filled. The consumer sees it only once it is published. */
static inline void rxe_ring_stage(struct rxe_ring *ring)
{
	ring->produced++;
}

static inline void rxe_ring_publish(struct rxe_ring *ring)
{
	/* The slots have been written before the consumer may read them. */
	smp_store_release(&ring->buf->producer_index, ring->produced & ring->mask);
}

static inline void rxe_ring_produce(struct rxe_ring *ring)
{
	rxe_ring_stage(ring);
	rxe_ring_publish(ring);
}

#endif
