/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Reading a received batch: an skb whose packets share one IP and UDP header, and
 * are equal in size but for the last. It may hold just one. Bottom halves are off.
 */
#ifndef RXE_NET_BATCH_H
#define RXE_NET_BATCH_H

#include <linux/skbuff.h>
#include <net/ipv6.h>

#include "net/link.h"
#include "net/pieces.h"
#include "wire/icrc.h"
#include "wire/packet.h"

struct rxe_batch {
	u32 offset, end;	/* the byte range of the unread packets */
	u32 packet_size;
	u16 id;			/* the IPv4 ID expected of the next packet */
	u16 id_rise;		/* the ID's increment per packet: 0 or 1 */
	bool same_device;	/* the batch never left the device, and has no ICRC */
	bool is_begun;		/* a reader has turned to it */
	struct rxe_link *charged;	/* the link whose backlog counts it, or NULL */
};

/* A receiver's state for the packets of one sender. */
struct rxe_reader {
	struct rxe_stats __percpu *stats;
	struct rxe_party *party;
	u16 last_id, last_psn;	/* of the latest valid packet */
	bool congested;		/* a packet was marked CE; the owner clears this */

	/*
	 * The batch of the latest packet, its place there, and its flow. That skb may have been
	 * freed. A new one at its address has is_begun clear, and so is not taken for it.
	 */
	const struct sk_buff *batch;
	struct rxe_pieces walk;
	struct rxe_icrc icrc;
};

static inline struct rxe_batch *rxe_batch(const struct sk_buff *skb)
{
	return (struct rxe_batch *)skb->cb;
}

static inline const union rxe_envelope *rxe_batch_envelope(const struct sk_buff *skb)
{
	return (const void *)skb_network_header(skb);
}

/* The skb's data starts at the first BTH. False if its envelope is not RoCE's. */
bool rxe_batch_init(struct sk_buff *skb, bool same_device);

/*
 * Counts a batch in its link's backlog, until it is freed; or returns false,
 * if the backlog would exceed @limit. A batch is counted once, and then not cloned.
 */
bool rxe_batch_charge(struct sk_buff *skb, struct rxe_link *link, int limit);

/*
 * Parses the next packet, whose payload is valid until the next call on this CPU.
 * False if it is malformed, or its ICRC or P_Key is wrong; that is reported.
 */
bool rxe_batch_read(struct sk_buff *skb, struct rxe_packet *pkt, struct rxe_reader *reader);

/*
 * Extends the middle packet that was just read to a train: a run of consecutive middle packets of
 * one message, which are handled as one. The train has at most @limit packets, all valid.
 */
void rxe_batch_read_train(struct sk_buff *skb, struct rxe_packet *pkt, struct rxe_reader *reader,
			  u32 limit);

/* Adds the sender's address and the next packet's operation to @facts, and returns them. */
__cold struct rxe_facts *rxe_batch_describe(const struct sk_buff *skb, struct rxe_facts *facts);

/* Reports that the next packet, or all that are left, will be dropped. */
static inline void rxe_batch_report(const struct sk_buff *skb, struct rxe_party *party,
				    struct rxe_facts *facts)
{
	rxe_report(party, RXE_OUTCOME_DROPPED, rxe_batch_describe(skb, facts));
}

/* The values of enum rxe_op and enum rxe_kind agree, as far as both go. */
static inline enum rxe_op rxe_op_of(enum rxe_kind kind)
{
	return kind <= RXE_KIND_ATOMIC_WRITE ? (enum rxe_op)kind : RXE_OP_none;
}

static inline bool rxe_batch_is_empty(const struct sk_buff *skb)
{
	return rxe_batch(skb)->offset >= rxe_batch(skb)->end;
}

static inline u32 rxe_batch_packets_left(const struct sk_buff *skb)
{
	const struct rxe_batch *batch = rxe_batch(skb);

	return DIV_ROUND_UP(batch->end - batch->offset, batch->packet_size);
}

static inline void rxe_batch_advance(struct sk_buff *skb, u32 count)
{
	rxe_batch(skb)->offset += count * rxe_batch(skb)->packet_size;
	rxe_batch(skb)->id += count * rxe_batch(skb)->id_rise;
}

static inline void rxe_batch_source(const struct sk_buff *skb, struct in6_addr *ip)
{
	const union rxe_envelope *env = rxe_batch_envelope(skb);

	if (rxe_envelope_is_v4(env))
		ipv6_addr_set_v4mapped(env->v4.ip.saddr, ip);
	else
		*ip = env->v6.ip.saddr;
}

static inline void rxe_batch_destination(const struct sk_buff *skb, struct in6_addr *ip)
{
	const union rxe_envelope *env = rxe_batch_envelope(skb);

	if (rxe_envelope_is_v4(env))
		ipv6_addr_set_v4mapped(env->v4.ip.daddr, ip);
	else
		*ip = env->v6.ip.daddr;
}

int rxe_batches_init(void);
void rxe_batches_exit(void);

#endif
