/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Builds packets into batches, so that many cross the network stack as one.
 * A sender belongs to one engine, and finishes its batch before that engine stops.
 * Only the engine's owner calls it, with bottom halves off once there is a packet.
 */
#ifndef RXE_NET_SENDER_H
#define RXE_NET_SENDER_H

#include "lab/subject.h"
#include "net/hop.h"
#include "wire/icrc.h"
#include "wire/packet.h"
#include "wire/psn.h"

struct rxe_sender {
	struct rxe_link *link;
	struct rxe_party *party;
	struct rxe_side *side;	/* if its QP is a subject of rxe-lab */
	struct rxe_path path;
	union rxe_envelope envelope;
	struct dst_cache route;
	u16 source_port;
	u16 ip_id;
	bool to_self;
	bool has_batched;	/* a batch has used this path, so GRO may hold packets */
	bool is_charged;	/* its packets count against the hop, small ones too */
	u32 era;		/* the watch's era when the QP connected, or 0 */
	struct rxe_ticket ticket;
	struct rxe_icrc icrc;
	struct rxe_offload offload;

	struct sk_buff *skb;
	bool same_device;	/* the batch will not leave the device */
	bool metered;		/* the batch needs admission by the hop */
	bool is_followed;	/* the batch is being sent to make way for another */
	u16 count, room;	/* packets in the batch, and how many more may follow */
	u32 packet_size;	/* the size of the batch's first packet */
	u32 first_psn, end_psn;

	/*
	 * The netdev or the allocator had no room. All packets from refused_psn on are refused
	 * until the owner clears this.
	 */
	bool refused;
	bool too_long;		/* with refused: that packet exceeds the MTU, so waiting is no use */
	u32 refused_psn;

	/* These only serve to explain a failure. */
	int error;		/* the stack's latest, for the batch at error_psn */
	u32 error_psn;
	u32 largest, largest_psn;	/* the size of the largest packet, and the first such */
};

/* Sleeps. May return -ENOMEM, after which rxe_sender_destroy() is still safe. */
int rxe_sender_init(struct rxe_sender *sender, struct rxe_link *link, struct rxe_party *party,
		    void (*on_turn)(struct rxe_ticket *ticket));
void rxe_sender_destroy(struct rxe_sender *sender);

/* Sets the path of the next packets. If the path changes, the open batch is sent first. */
void rxe_sender_aim(struct rxe_sender *sender, const struct rxe_path *path, u16 source_port);

/* Call it on a stopped sender, before its first packet. It makes the sender forget its path. */
static inline void rxe_sender_reset(struct rxe_sender *sender, struct rxe_hop *hop)
{
	sender->source_port = 0;
	sender->ip_id = 0;
	sender->error = 0;
	sender->largest = 0;
	sender->offload = (struct rxe_offload){};
	sender->ticket.hop = hop;
}

/* The owner reports what became of its packets. See offload.h. */
static inline void rxe_sender_arrived(struct rxe_sender *sender, u32 psn)
{
	rxe_offload_arrived(&sender->offload, &sender->ticket.hop->offload, psn);
}

static inline void rxe_sender_lost(struct rxe_sender *sender, u32 psn, u32 end)
{
	rxe_offload_lost(&sender->offload, &sender->ticket.hop->offload, psn, end,
			 sender->link->stats);
}

/* Whether a simulated power cut, or a fault, keeps its QP from sending and receiving. */
static __always_inline bool rxe_sender_is_silenced(const struct rxe_sender *sender)
{
	return rxe_lab_is_on() && (rxe_watch_silences(&sender->link->watch, sender->era) ||
				   (sender->side && rxe_subject_is_silent(sender->side->subject)));
}

static inline bool rxe_sender_has_room(const struct rxe_sender *sender,
				       const struct rxe_packet *pkt)
{
	return sender->skb && sender->room && sender->count &&
	       rxe_packet_size(pkt) <= sender->packet_size;
}

/*
 * Starts a packet, and returns where to write its payload. Returns NULL if the packet is refused,
 * or has to wait for a turn at the hop. The packet is sent only if rxe_sender_commit() follows. A
 * new batch gets room for @followers more packets. A train is shortened to fit the batch.
 */
u8 *rxe_sender_begin(struct rxe_sender *sender, struct rxe_packet *pkt, u32 followers);
void rxe_sender_commit(struct rxe_sender *sender, const struct rxe_packet *pkt);
void rxe_sender_send_batch(struct rxe_sender *sender);

/* Sends the open batch, if there is one. */
static inline void rxe_sender_finish(struct rxe_sender *sender)
{
	if (sender->skb)
		rxe_sender_send_batch(sender);
}

/* As rxe_sender_begin(), for a packet that shares no batch. */
static inline u8 *rxe_sender_begin_alone(struct rxe_sender *sender, struct rxe_packet *pkt)
{
	rxe_sender_finish(sender);
	return rxe_sender_begin(sender, pkt, 0);
}

/* explain.c. Reports that the latest error has lost a packet. */
__cold void rxe_sender_report_loss(struct rxe_sender *sender);
/* What on this machine keeps the packet at @psn from arriving; or RXE_CAUSE_none. */
__cold u16 rxe_sender_explain(struct rxe_sender *sender, u32 psn);

/* lab.c. Has @fault happen to the next packet at or after @psn. Until then, packets go alone. */
void rxe_sender_tamper_with(struct rxe_sender *sender, enum rxe_fault fault, u32 psn);
/* With no batch open: sends the packet that waits to be overtaken, if there is one. */
void rxe_sender_send_late(struct rxe_sender *sender);
/* Returns true if it has taken over the batch that is about to be sent. */
bool rxe_sender_intercept(struct rxe_sender *sender, struct sk_buff *skb);

#endif
