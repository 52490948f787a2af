/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Builds packets into batches, so that many cross the network stack as one.
 * A sender belongs to one engine, and is flushed before that engine stops.
 */
#ifndef RXE_NET_SENDER_H
#define RXE_NET_SENDER_H

#include "net/path.h"
#include "wire/packet.h"

struct rxe_sender {
	struct rxe_link *link;
	struct rxe_path path;
	struct rxe_route route;
	u16 source_port;
	u16 ip_id;
	bool to_self;

	struct sk_buff *skb;
	bool same_device;	/* the batch will not leave the device */
	u16 count, room;	/* packets in the batch, and how many more may follow */
	u32 packet_size;	/* the first one's */
	u32 first_psn;

	/*
	 * The netdev or the allocator had no room. All packets from refused_psn
	 * on are turned away until the owner clears this.
	 */
	bool refused;
	u32 refused_psn;
};

void rxe_sender_aim(struct rxe_sender *sender, const struct rxe_path *path, u16 source_port);
void rxe_sender_release(struct rxe_sender *sender);

static inline bool rxe_sender_has_room(const struct rxe_sender *sender,
				       const struct rxe_packet *pkt)
{
	return sender->skb && sender->room && sender->count &&
	       rxe_packet_size(pkt) <= sender->packet_size;
}

/*
 * Starts a packet and returns where its payload belongs, or NULL if it is
 * refused. It is sent only if rxe_sender_commit() follows. If it opens a batch,
 * that gets room for @followers more packets. Below 0, it travels alone. A train
 * is cut to the room that there is.
 */
u8 *rxe_sender_begin(struct rxe_sender *sender, struct rxe_packet *pkt, int followers);
void rxe_sender_commit(struct rxe_sender *sender, const struct rxe_packet *pkt);
void rxe_sender_send_batch(struct rxe_sender *sender);

static inline void rxe_sender_flush(struct rxe_sender *sender)
{
	if (sender->skb)
		rxe_sender_send_batch(sender);
}

#endif
