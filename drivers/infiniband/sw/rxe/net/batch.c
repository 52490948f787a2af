// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <net/inet_ecn.h>

#include "net/batch.h"
#include "trace.h"

/*
 * A bounce buffer, for packets that are not contiguous in their skb or are in a user's page. Its
 * first slot is for the packet that was read, and the rest for the others of its train. A NIC may
 * spread a batch over single pages, so that every fourth packet lies across two.
 */
static u8 __percpu *bounce;
/* What follows the BTH is aligned, for the CRC. */
#define BOUNCE_HEADROOM (16 - sizeof(struct rxe_bth))
#define BOUNCE_SLOT(size) ALIGN(size, 16)
#define BOUNCE_SIZE (BOUNCE_SLOT(RXE_MAX_PACKET) + 20 * SZ_1K)

#define MAX_TRAIN 64u
/* The addresses of a train's payloads after the first. The copy loop reads one entry ahead. */
static DEFINE_PER_CPU(const u8 *, later_payloads[MAX_TRAIN]);

bool rxe_batch_init(struct sk_buff *skb, bool same_device)
{
	*rxe_batch(skb) = (struct rxe_batch){
		.end = skb->len,
		.packet_size = skb_is_gso(skb) ? skb_shinfo(skb)->gso_size : skb->len,
		.id = rxe_envelope_id(rxe_batch_envelope(skb)),
		.id_rise = rxe_envelope_is_v4(rxe_batch_envelope(skb)),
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

static void turn_to(struct rxe_reader *reader, struct sk_buff *skb)
{
	rxe_batch(skb)->is_begun = true;
	reader->batch = skb;
	reader->walk = rxe_pieces_of(skb);
	if (!rxe_batch(skb)->same_device)
		rxe_icrc_follow(&reader->icrc, rxe_batch_envelope(skb));
}

static const u8 *next_packet(struct sk_buff *skb, u32 size, struct rxe_reader *reader)
{
	u32 offset = rxe_batch(skb)->offset;
	const u8 *bytes;
	u8 *copy;

	if (offset + size <= skb_headlen(skb))
		return skb->data + offset;
	bytes = rxe_pieces_find(&reader->walk, offset, size);
	if (likely(bytes))
		return bytes;
	copy = this_cpu_ptr(bounce) + BOUNCE_HEADROOM;
	return skb_copy_bits(skb, offset, copy, size) ? NULL : copy;
}

static __always_inline __le32 icrc_given(const u8 *bytes, u32 size)
{
	__le32 given;

	memcpy(&given, bytes + size - RXE_ICRC_SIZE, sizeof(given));
	return given;
}

static __always_inline bool is_marked(const struct sk_buff *skb)
{
	const union rxe_envelope *env = rxe_batch_envelope(skb);

	return INET_ECN_is_ce(rxe_envelope_is_v4(env) ? env->v4.ip.tos :
							ipv6_get_dsfield(&env->v6.ip));
}

static __always_inline bool icrc_matches(struct rxe_icrc *icrc, u16 id, const u8 *bytes, u32 size)
{
	__le32 due = rxe_icrc_of(icrc, id, bytes, size), given = icrc_given(bytes, size);

	return given == due ||
	       (bytes[0] == RXE_FLUSH && given == rxe_icrc_of_stock_flush(due, bytes, size));
}

/*
 * The ICRC covers the IPv4 ID, but GRO keeps only the first packet's ID. GRO also merges packets
 * with equal IDs, from several senders, and across a lost packet. So try the ID that each of those
 * cases implies.
 */
static noinline bool find_lost_id(struct sk_buff *skb, const u8 *bytes, u32 size, u16 psn,
				  struct rxe_reader *reader)
{
	const union rxe_envelope *env = rxe_batch_envelope(skb);
	struct rxe_batch *batch = rxe_batch(skb);
	u16 ids[] = { reader->last_id + 1, reader->last_id + psn - reader->last_psn,
		      rxe_envelope_id(env) };

	for (int i = 0; i < ARRAY_SIZE(ids) && batch->offset && rxe_envelope_is_v4(env); i++) {
		if (icrc_matches(&reader->icrc, ids[i], bytes, size)) {
			batch->id = ids[i];
			batch->id_rise = ids[i] != rxe_envelope_id(env);
			return true;
		}
	}
	return false;
}

static bool icrc_holds(struct sk_buff *skb, const u8 *bytes, u32 size, u16 psn,
		       struct rxe_reader *reader)
{
	if (unlikely(!icrc_matches(&reader->icrc, rxe_batch(skb)->id, bytes, size)) &&
	    !find_lost_id(skb, bytes, size, psn, reader))
		return false;
	reader->last_id = rxe_batch(skb)->id;
	reader->last_psn = psn;
	if (unlikely(is_marked(skb))) {
		rxe_count(reader->stats, np_ecn_marked_roce_packets);
		reader->congested = true;
	}
	return true;
}

static_assert((int)RXE_OP_send == (int)RXE_KIND_SEND &&
	      (int)RXE_OP_atomic_write == (int)RXE_KIND_ATOMIC_WRITE);

struct rxe_facts *rxe_batch_describe(const struct sk_buff *skb, struct rxe_facts *facts)
{
	u8 opcode;

	rxe_batch_source(skb, (struct in6_addr *)facts->peer);
	if (facts->cause != RXE_CAUSE_malformed_packet &&
	    !skb_copy_bits(skb, rxe_batch(skb)->offset, &opcode, sizeof(opcode)))
		facts->op = rxe_op_of(rxe_opcodes[opcode].kind);
	return facts;
}

static noinline __cold bool reject_packet(struct sk_buff *skb, struct rxe_reader *reader, u16 cause,
					  u64 value)
{
	struct rxe_facts facts = { .cause = cause, .values = { value } };

	rxe_batch_report(skb, reader->party, &facts);
	return false;
}

bool rxe_batch_read(struct sk_buff *skb, struct rxe_packet *pkt, struct rxe_reader *reader)
{
	struct rxe_batch *batch = rxe_batch(skb);
	u32 size = min(batch->packet_size, batch->end - batch->offset);
	const u8 *bytes;

	if (!batch->is_begun || reader->batch != skb)
		turn_to(reader, skb);
	bytes = next_packet(skb, size, reader);
	if (unlikely(!bytes || !rxe_packet_parse(pkt, bytes, size))) {
		rxe_count(reader->stats, bad_packet);
		return reject_packet(skb, reader, RXE_CAUSE_malformed_packet, 0);
	}
	if (!batch->same_device && !icrc_holds(skb, bytes, size, pkt->psn, reader)) {
		rxe_count(reader->stats, bad_icrc);
		return reject_packet(skb, reader, RXE_CAUSE_bad_icrc, 0);
	}
	/* This port is a full member of the partition, so it accepts limited members too. */
	if (unlikely((pkt->pkey | RXE_PKEY_FULL_MEMBER) != RXE_DEFAULT_PKEY)) {
		rxe_count(reader->stats, bad_pkey);
		return reject_packet(skb, reader, RXE_CAUSE_bad_pkey, pkt->pkey);
	}
	trace_rxe_receive(pkt);
	return true;
}

/* Lists the payloads of the packets that continue @first's train, and returns its length. */
static u32 gather_train(struct sk_buff *skb, const struct rxe_reader *reader,
			const struct rxe_bth *first, u32 limit, const u8 **later)
{
	u32 size = rxe_batch(skb)->packet_size, offset = rxe_batch(skb)->offset, count = 1;
	u32 psn = be32_to_cpu(first->psn);
	struct rxe_pieces walk = reader->walk;
	u32 bounced = BOUNCE_SLOT(RXE_MAX_PACKET);

	while (count < limit) {
		const u8 *bytes = rxe_pieces_find(&walk, offset + count * size, size);
		u32 end = count + 1;

		if (bytes) {
			end = min(limit, (walk.end - offset) / size);
		} else {
			u8 *copy = this_cpu_ptr(bounce) + BOUNCE_HEADROOM + bounced;

			bounced += BOUNCE_SLOT(size);
			if (bounced > BOUNCE_SIZE ||
			    !rxe_pieces_copy(&walk, offset + count * size, copy, size))
				break;
			bytes = copy;
		}
		for (; count < end; count++, bytes += size) {
			const struct rxe_bth *bth = (const void *)bytes;

			if (memcmp(bth, first, offsetof(struct rxe_bth, psn)) ||
			    be32_to_cpu(bth->psn) != ((psn + count) & RXE_24_BITS))
				return count;
			later[count - 1] = bytes + sizeof(*bth);
		}
	}
	return count;
}

/* Returns how many packets of the train come before the first wrong ICRC. */
static u32 check_train(const struct rxe_batch *batch, struct rxe_icrc *icrc,
		       const struct rxe_bth *first, u32 count, const u8 **later)
{
	u32 size = batch->packet_size, seed = rxe_icrc_seed(icrc, first, size), i;
	bool folding = rxe_icrc_begin(size);
	u16 id = batch->id;

	for (i = 1; i < count; i++) {
		const u8 *bytes = later[i - 1] - sizeof(*first);

		id += batch->id_rise;
		if (rxe_icrc_next(folding, seed, id, bytes, size) != icrc_given(bytes, size))
			break;
	}
	rxe_icrc_end(folding);
	return i;
}

void rxe_batch_read_train(struct sk_buff *skb, struct rxe_packet *pkt, struct rxe_reader *reader,
			  u32 limit)
{
	const struct rxe_batch *batch = rxe_batch(skb);
	const struct rxe_bth *first = (const struct rxe_bth *)pkt->payload - 1;
	const u8 **later = this_cpu_ptr(later_payloads);

	limit = min3(limit, MAX_TRAIN, (batch->end - batch->offset) / batch->packet_size);
	if (limit < 2 || pkt->payload_size % 4 || trace_rxe_receive_enabled())
		return;
	pkt->later = later;
	pkt->count = gather_train(skb, reader, first, limit, later);
	if (pkt->count == 1 || batch->same_device)
		return;
	pkt->count = check_train(batch, &reader->icrc, first, pkt->count, later);
	reader->last_id += (pkt->count - 1) * batch->id_rise;
	reader->last_psn += pkt->count - 1;
	if (unlikely(reader->congested) && is_marked(skb))
		rxe_count_add(reader->stats, np_ecn_marked_roce_packets, pkt->count - 1);
}

int rxe_batches_init(void)
{
	bounce = __alloc_percpu(BOUNCE_HEADROOM + BOUNCE_SIZE, SMP_CACHE_BYTES);
	return bounce ? 0 : -ENOMEM;
}

void rxe_batches_exit(void)
{
	free_percpu(bounce);
}
