// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/udp.h>

#include "net/buffer.h"
#include "net/batch.h"
#include "net/sender.h"
#include "params.h"
#include "trace.h"

/* Room for the link's and IP's headers. What follows the BTH is aligned, for the CRC. */
#define BTH_OFFSET		(128 - sizeof(struct rxe_bth))
#define MAX_BATCH_PACKETS	64u
#define MAX_BATCH_BYTES		(RXE_MAX_BUFFER - BTH_OFFSET)
#define MIN_PAGED_PACKET	256

int rxe_sender_init(struct rxe_sender *sender, struct rxe_link *link, struct rxe_party *party,
		    void (*on_turn)(struct rxe_ticket *ticket))
{
	sender->link = link;
	sender->party = party;
	sender->ticket.wake = on_turn;
	INIT_LIST_HEAD(&sender->ticket.node);
	return dst_cache_init(&sender->route, GFP_KERNEL_ACCOUNT);
}

void rxe_sender_destroy(struct rxe_sender *sender)
{
	dst_cache_destroy(&sender->route);
}

/* Fills in all but the ID, the lengths and the checksums. */
static void make_envelope(union rxe_envelope *env, const struct rxe_path *path, u16 source_port)
{
	struct udphdr udp = { .source = htons(source_port), .dest = htons(RXE_UDP_PORT) };

	if (ipv6_addr_v4mapped(&path->destination)) {
		env->v4.ip = (struct iphdr){
			.version = 4,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = path->traffic_class,
			.frag_off = htons(IP_DF),
			.ttl = path->hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = path->source.s6_addr32[3],
			.daddr = path->destination.s6_addr32[3],
		};
		env->v4.udp = udp;
	} else {
		env->v6.ip = (struct ipv6hdr){
			.nexthdr = IPPROTO_UDP,
			.hop_limit = path->hop_limit,
			.saddr = path->source,
			.daddr = path->destination,
		};
		ip6_flow_hdr(&env->v6.ip, path->traffic_class, htonl(path->flow_label));
		env->v6.udp = udp;
	}
}

void rxe_sender_aim(struct rxe_sender *sender, const struct rxe_path *path, u16 source_port)
{
	if (sender->source_port == source_port && !memcmp(&sender->path, path, sizeof(*path)))
		return;
	rxe_sender_finish(sender);
	if (rxe_lab_is_on() && sender->side)
		rxe_sender_send_late(sender);
	dst_cache_reset(&sender->route);
	sender->path = *path;
	sender->source_port = source_port;
	make_envelope(&sender->envelope, path, source_port);
	rxe_icrc_follow(&sender->icrc, &sender->envelope);
	sender->has_batched = false;
	sender->is_charged = false;
	sender->to_self = rxe_link_owns_address(sender->link, &path->destination);
}

static void put_envelope(const struct rxe_sender *sender, struct sk_buff *skb)
{
	const union rxe_envelope *model = &sender->envelope;
	union rxe_envelope *env;

	if (rxe_envelope_is_v4(model)) {
		env = __skb_push(skb, sizeof(env->v4));
		env->v4 = model->v4;
		env->v4.ip.id = htons(sender->ip_id);
		skb->protocol = htons(ETH_P_IP);
	} else {
		env = __skb_push(skb, sizeof(env->v6));
		env->v6 = model->v6;
		skb->protocol = htons(ETH_P_IPV6);
	}
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, skb->len - sizeof(struct udphdr));
}

static void note_refusal(struct rxe_sender *sender, u32 psn, bool too_long)
{
	rxe_count(sender->link->stats, send_err);
	sender->refused = true;
	sender->too_long = too_long;
	sender->refused_psn = psn;
	/* The netdev may refuse offloaded batches, and only those. */
	rxe_sender_lost(sender, psn, psn + 1);
}

/*
 * Only data and unreliable packets wait for the hop. Windows and credits already limit the other
 * packets, and ACKs should not wait behind data.
 */
static bool needs_turn(const struct rxe_packet *pkt)
{
	return (pkt->payload_size && pkt->opcode != RXE_CNP) ||
	       rxe_opcode_is_unreliable(pkt->opcode);
}

static bool open_batch(struct rxe_sender *sender, const struct rxe_packet *pkt, u32 followers)
{
	u32 size = rxe_packet_size(pkt), limit = MAX_BATCH_BYTES, room = 1;
	struct sk_buff *skb;

	/* An egress filter sees only what goes through IP. */
	sender->same_device = sender->to_self && READ_ONCE(rxe_same_device_path) &&
			      !rxe_cgroup_filters_egress(sender->ticket.hop->sk);
	sender->metered = !sender->same_device && needs_turn(pkt);
	if (sender->metered) {
		limit = min(limit, rxe_hop_admit(&sender->ticket));
		if (!limit)
			return false;
	}
	if (followers && READ_ONCE(rxe_batching) &&
	    !(rxe_lab_is_on() && sender->side && sender->side->tamper.fault))
		room = min3(followers + 1, MAX_BATCH_PACKETS, max(limit / size, 1u));

	while (!(skb = rxe_buffer_alloc(BTH_OFFSET + room * size))) {
		room /= 2;
		if (!room) {
			note_refusal(sender, pkt->psn, false);
			return false;
		}
	}
	skb_reserve(skb, BTH_OFFSET);
	put_envelope(sender, skb);
	sender->skb = skb;
	sender->count = 0;
	sender->room = room;
	sender->packet_size = size;
	sender->first_psn = pkt->psn;
	if (unlikely(size > sender->largest)) {
		sender->largest = size;
		sender->largest_psn = pkt->psn;
	}
	return true;
}

u8 *rxe_sender_begin(struct rxe_sender *sender, struct rxe_packet *pkt, u32 followers)
{
	if (!rxe_sender_has_room(sender, pkt)) {
		sender->is_followed = true;
		rxe_sender_finish(sender);
		sender->is_followed = false;
		if (sender->refused || !open_batch(sender, pkt, followers))
			return NULL;
	}
	/* Only the last packet of a batch may be shorter; and each is traced by itself. */
	if (pkt->count > 1)
		pkt->count = rxe_packet_size(pkt) < sender->packet_size ||
			     trace_rxe_send_enabled() ? 1 : min_t(u32, pkt->count, sender->room);
	return rxe_packet_build(pkt, skb_tail_pointer(sender->skb));
}

static __always_inline void put_icrc(u8 *bytes, u32 size, __le32 icrc)
{
	memcpy(bytes + size - RXE_ICRC_SIZE, &icrc, sizeof(icrc));
}

static __always_inline u16 next_id(const struct rxe_sender *sender)
{
	return rxe_envelope_is_v4(&sender->envelope) ? sender->ip_id + sender->count : 0;
}

static void seal_packet(struct rxe_sender *sender, const struct rxe_packet *pkt, u8 *bytes, u32 size)
{
	__le32 icrc = rxe_icrc_of(&sender->icrc, next_id(sender), bytes, size);

	if (pkt->opcode == RXE_FLUSH && !pkt->standard_icrc)
		icrc = rxe_icrc_of_stock_flush(icrc, bytes, size);
	put_icrc(bytes, size, icrc);
}

/* Gives a train's later packets their BTHs, and all of them their ICRCs. */
static noinline void seal_train(struct rxe_sender *sender, u32 count, u8 *bytes, u32 size)
{
	u16 rise = rxe_envelope_is_v4(&sender->envelope), id = next_id(sender);
	bool folding;
	u32 seed;

	for (u32 i = 1; i < count; i++)
		*(struct rxe_bth *)(bytes + i * size) = rxe_bth_in_train((void *)bytes, i);
	if (sender->same_device)
		return;
	seed = rxe_icrc_seed(&sender->icrc, (void *)bytes, size);
	folding = rxe_icrc_begin(size);
	for (; count; count--, bytes += size, id += rise)
		put_icrc(bytes, size, rxe_icrc_next(folding, seed, id, bytes, size));
	rxe_icrc_end(folding);
}

void rxe_sender_commit(struct rxe_sender *sender, const struct rxe_packet *pkt)
{
	u32 size = rxe_packet_size(pkt);
	u8 *bytes = __skb_put(sender->skb, pkt->count * size);

	if (pkt->count > 1)
		seal_train(sender, pkt->count, bytes, size);
	else if (!sender->same_device)
		seal_packet(sender, pkt, bytes, size);
	sender->count += pkt->count;
	sender->end_psn = pkt->psn + pkt->count;
	sender->room = size == sender->packet_size ? sender->room - pkt->count : 0;
	trace_rxe_send(pkt);
}

static void mark_batch(struct sk_buff *skb, u32 count, u32 packet_size)
{
	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb_shinfo(skb)->gso_size = packet_size;
	skb_shinfo(skb)->gso_segs = count;
}

/*
 * A batch that no NIC may segment is also marked SKB_GSO_SCTP. Virtual netdevs pass such a batch
 * on, no NIC offloads it, and software segmentation ignores the mark. The kernel therefore segments
 * the batch itself, just above the last netdev, and its IPv4 IDs rise as the ICRCs assume.
 */
static void choose_segmenter(struct rxe_sender *sender, struct sk_buff *skb,
			     const struct net_device *dev)
{
	struct rxe_offer batch = { skb->len, sender->first_psn, sender->end_psn,
				   sender->is_followed };

	if (net_gso_ok(dev->features, SKB_GSO_UDP_L4) &&
	    rxe_offload_take(&sender->offload, &sender->ticket.hop->offload, &batch))
		rxe_count_add(sender->link->stats, offloaded_pkts, sender->count);
	else
		skb_shinfo(skb)->gso_type |= SKB_GSO_SCTP;
}

/*
 * Segmentation needs a UDP checksum. A receiver's GRO holds packets that have one and
 * lets others overtake them, so single packets need it too once there has been a batch.
 */
static void ask_for_checksum(struct sk_buff *skb)
{
	union rxe_envelope *env = (void *)skb->data;
	struct udphdr *udp = udp_hdr(skb);

	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	if (rxe_envelope_is_v4(env))
		udp->check = ~udp_v4_check(ntohs(udp->len), env->v4.ip.saddr, env->v4.ip.daddr, 0);
	else
		udp->check = ~udp_v6_check(ntohs(udp->len), &env->v6.ip.saddr, &env->v6.ip.daddr,
					   0);
}

static void loop_back(struct rxe_sender *sender, struct sk_buff *skb)
{
	skb->skb_iif = sender->path.ifindex;
	__skb_pull(skb, rxe_envelope_size((void *)skb->data));
	rxe_batch_init(skb, true);
	rxe_link_ops->deliver(sender->link, skb);
}

/*
 * Segmentation copies linear data, but shares page fragments. Making a fragment does not pay for
 * small packets, or for a short batch that the netdev takes whole.
 */
static bool pays_to_page(const struct sk_buff *skb, const struct net_device *dev)
{
	const struct skb_shared_info *batch = skb_shinfo(skb);

	return batch->gso_size >= MIN_PAGED_PACKET &&
	       (batch->gso_segs > 4 || !net_gso_ok(dev->features, batch->gso_type));
}

/*
 * A NIC may have a transmit queue for each CPU, and engines move between CPUs. A QP's packets must
 * stay on one queue, or they would be reordered.
 */
static void keep_to_one_queue(const struct rxe_sender *sender, struct sk_buff *skb)
{
#ifdef CONFIG_XPS
	skb->sender_cpu = sender->source_port % nr_cpu_ids + 1;
#endif
}

static int transmit_batch(struct rxe_sender *sender, struct sk_buff *skb)
{
	struct dst_entry *dst = rxe_route_get(&sender->route, sender->link->net, &sender->path,
					      sender->source_port);

	if (!dst) {
		kfree_skb(skb);
		return -ENETUNREACH;
	}
	skb_dst_set(skb, dst);
	keep_to_one_queue(sender, skb);
	sender->has_batched |= sender->count > 1;
	if (sender->has_batched)
		ask_for_checksum(skb);
	if (sender->count > 1) {
		choose_segmenter(sender, skb, dst->dev);
		if (pays_to_page(skb, dst->dev))
			rxe_buffer_make_paged(skb, rxe_envelope_size((void *)skb->data));
	}
	/* A veth's GRO keeps packets in order only if they belong to the same socket. */
	sender->is_charged |= sender->metered || sender->has_batched;
	/*
	 * All datagrams share one hop. Do not charge those that wait for ARP or neighbour
	 * discovery, or a dead peer would block the others.
	 */
	if (sender->is_charged &&
	    (!sender->ticket.hop->for_datagrams || rxe_route_is_resolved(dst, &sender->path)))
		rxe_hop_charge(&sender->ticket, skb, sender->metered);
	rxe_hop_claim(sender->ticket.hop, skb);
	if (skb->protocol == htons(ETH_P_IP) || !IS_ENABLED(CONFIG_IPV6))
		return ip_local_out(sender->link->net, skb->sk, skb);
	return ip6_local_out(sender->link->net, skb->sk, skb);
}

void rxe_sender_send_batch(struct rxe_sender *sender)
{
	struct rxe_stats __percpu *stats = sender->link->stats;
	struct sk_buff *skb = sender->skb;
	int result = NET_XMIT_SUCCESS;
	u32 bytes;

	sender->skb = NULL;
	if (!sender->count) {
		consume_skb(skb);
		return;
	}
	if (rxe_lab_is_on() && rxe_sender_intercept(sender, skb))
		return;

	udp_hdr(skb)->len = htons(skb->len - skb_transport_offset(skb));
	bytes = skb->len - rxe_envelope_size((void *)skb->data);
	if (sender->count > 1)
		mark_batch(skb, sender->count, sender->packet_size);
	sender->ip_id += sender->count;
	if (sender->same_device)
		loop_back(sender, skb);
	else
		result = transmit_batch(sender, skb);

	if (likely(result == NET_XMIT_SUCCESS || result == NET_XMIT_CN)) {
		rxe_count_add(stats, sent_pkts, sender->count);
		rxe_count_add(stats, sent_bytes, bytes);
		return;
	}
	sender->error = result;
	sender->error_psn = sender->first_psn;
	if (result == NET_XMIT_DROP || result == -ENOBUFS || result == -ENOMEM) {
		note_refusal(sender, sender->first_psn, false);
	} else if (result == -EMSGSIZE && !sender->ticket.hop->for_datagrams) {
		/* No packet of a batch is longer than its first. A long datagram is just lost. */
		note_refusal(sender, sender->first_psn, true);
	} else {
		rxe_count(stats, send_err);
		rxe_sender_report_loss(sender);
	}
}
