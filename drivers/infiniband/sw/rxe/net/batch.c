// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "net/batch.h"
#include "trace.h"

/* Holds a packet whose ICRC cannot be taken where it lies. */
static u8 __percpu *bounce;
/* What follows the BTH is aligned, for the CRC. */
#define BOUNCE_HEADROOM (ALIGN(RXE_ICRC_HEADROOM, 64) + 16 - sizeof(struct rxe_bth))

bool rxe_batch_init(struct sk_buff *skb, bool same_device)
{
	*rxe_batch(skb) = (struct rxe_batch){
		.end = skb->len,
		.packet_size = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len,
		.same_device = same_device,
	};
	/* RoCE allows no IP options or extension headers. */
	return -skb_network_offset(skb) == rxe_envelope_size(rxe_batch_envelope(skb)) &&
	       rxe_batch(skb)->packet_size >= sizeof(struct rxe_bth) + RXE_ICRC_SIZE &&
	       rxe_batch(skb)->packet_size <= RXE_MAX_PACKET;
}

static void uncharge_batch(struct sk_buff *skb)
{
	atomic_sub(skb->truesize, &rxe_batch(skb)->charged->backlog);
}

bool rxe_batch_charge(struct sk_buff *skb, struct rxe_link *link, int limit)
{
	if (rxe_batch(skb)->charged)
		return atomic_read(&link->backlog) <= limit;
	if (atomic_add_return(skb->truesize, &link->backlog) > limit) {
		atomic_sub(skb->truesize, &link->backlog);
		return false;
	}
	skb_orphan(skb);
	skb->destructor = uncharge_batch;
	rxe_batch(skb)->charged = link;
	return true;
}

/* Where the bytes end that are contiguous, and ours to write for rxe_icrc_of(). */
static __always_inline u32 own_end(const struct sk_buff *skb)
{
	if (unlikely(skb_cloned(skb) || skb_headroom(skb) < RXE_ICRC_HEADROOM))
		return 0;
	return min(rxe_batch(skb)->end, skb_headlen(skb));
}

static u8 *next_packet(struct sk_buff *skb, u32 size)
{
	u32 offset = rxe_batch(skb)->offset;
	u8 *copy;

	if (offset + size <= own_end(skb))
		return skb->data + offset;
	copy = this_cpu_ptr(bounce) + BOUNCE_HEADROOM;
	return skb_copy_bits(skb, offset, copy, size) ? NULL : copy;
}

static __always_inline bool icrc_matches(const struct rxe_icrc *icrc, u16 id_step, u8 *bytes)
{
	__le32 due = rxe_icrc_of(icrc, id_step, bytes);
	__le32 given;

	memcpy(&given, bytes + icrc->size - RXE_ICRC_SIZE, sizeof(given));
	return given == due ||
	       (bytes[0] == RXE_FLUSH && given == rxe_icrc_of_stock_flush(due, bytes, icrc->size));
}

/* GRO merges packets whose IDs rise or stay, and does not say which they did. */
static bool icrc_holds(struct sk_buff *skb, u8 *bytes, u32 size)
{
	struct rxe_batch *batch = rxe_batch(skb);
	struct rxe_icrc icrc;

	rxe_icrc_prepare(&icrc, rxe_batch_envelope(skb), size);
	if (likely(icrc_matches(&icrc, batch->fixed_id ? 0 : batch->index, bytes)))
		return true;
	if (!batch->index || !icrc_matches(&icrc, batch->fixed_id ? batch->index : 0, bytes))
		return false;
	batch->fixed_id = !batch->fixed_id;
	return true;
}

bool rxe_batch_read(struct sk_buff *skb, struct rxe_packet *pkt, struct rxe_stats __percpu *stats)
{
	struct rxe_batch *batch = rxe_batch(skb);
	u32 size = min(batch->packet_size, batch->end - batch->offset);
	u8 *bytes = next_packet(skb, size);

	if (unlikely(!bytes || !rxe_packet_parse(pkt, bytes, size))) {
		rxe_count(stats, bad_packet);
		return false;
	}
	if (!batch->same_device && !icrc_holds(skb, bytes, size)) {
		rxe_count(stats, bad_icrc);
		return false;
	}
	/* We are a full member, so a limited one may talk to us. */
	if (unlikely((pkt->pkey | RXE_PKEY_FULL_MEMBER) != RXE_DEFAULT_PKEY)) {
		rxe_count(stats, bad_pkey);
		return false;
	}
	trace_rxe_receive(pkt);
	return true;
}

void rxe_batch_read_train(struct sk_buff *skb, struct rxe_packet *pkt, u32 limit)
{
	const struct rxe_batch *batch = rxe_batch(skb);
	u32 size = batch->packet_size, end = own_end(skb);
	u8 *first = skb->data + batch->offset, *bytes = first + size;
	struct rxe_icrc icrc;
	u32 count;

	/* A clone may have gone since the first packet was bounced. */
	if (batch->offset + 2 * size > end || pkt->payload != first + pkt->is.header_size ||
	    pkt->payload_size % 4 || trace_rxe_receive_enabled())
		return;
	limit = min(limit, (end - batch->offset) / size);
	rxe_icrc_prepare(&icrc, rxe_batch_envelope(skb), size);
	for (count = 1; count < limit; count++, bytes += size) {
		struct rxe_bth due = rxe_bth_in_train((const void *)first, count);
		const struct rxe_bth *bth = (const void *)bytes;

		if (bth->opcode != due.opcode || bth->flags != due.flags || bth->pkey != due.pkey ||
		    bth->qpn != due.qpn || bth->psn != due.psn)
			break;
		if (!batch->same_device &&
		    !icrc_matches(&icrc, batch->fixed_id ? 0 : batch->index + count, bytes))
			break;
	}
	pkt->count = count;
}

int rxe_batches_init(void)
{
	bounce = __alloc_percpu(BOUNCE_HEADROOM + RXE_MAX_PACKET, SMP_CACHE_BYTES);
	return bounce ? 0 : -ENOMEM;
}

void rxe_batches_exit(void)
{
	free_percpu(bounce);
}
