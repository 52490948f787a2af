/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A hop stands for the queues below us on the way to one peer: the neighbour's, the
 * qdisc and the NIC. They drop silently when they are full, so a hop lets in only what
 * they pass on in a few milliseconds. Senders that find no room take turns.
 *
 * The write accounting of an unused socket counts the bytes. So no skb points into
 * this module, which can be unloaded while they wait. That socket also shows the stack
 * whose packets they are, so only QPs of the same cgroups share a hop.
 */
#ifndef RXE_NET_HOP_H
#define RXE_NET_HOP_H

#include <linux/interrupt.h>
#include <net/sock.h>

#include "net/cgroup.h"
#include "net/pace.h"
#include "net/path.h"

/* A sender's place in the line. The hop's lock guards it. */
struct rxe_ticket {
	struct rxe_hop *hop;
	/* Its turn has come. Called with bottom halves off and the hop locked. */
	void (*wake)(struct rxe_ticket *ticket);
	struct list_head node;
	bool has_turn;
	int turn;	/* bytes left of it */
};

struct rxe_hop {
	struct sock *sk;	/* its send buffer's size is the budget */
	bool uses_ecn;
	bool for_datagrams;

	spinlock_t lock;	/* guards what follows, up to the timers */
	struct list_head line;
	unsigned int tickets;	/* in the line, or having the turn */
	bool turn_is_out;
	u64 full_since;		/* 0 if it is not */
	u32 queued_at_check;
	bool stuck;		/* nothing leaves, so nobody waits for it */
	struct rxe_pace pace;

	struct hrtimer timer;
	struct tasklet_struct tasklet;
	wait_queue_entry_t on_room;

	struct hlist_node node;
	unsigned int users;
	const struct rxe_link *link;
	struct rxe_path path;
	struct socket *socket;
};

/* Both sleep. Without a @path, it is the one that datagrams share. NULL without memory. */
struct rxe_hop *rxe_hop_get(const struct rxe_link *link, const struct rxe_path *path,
			    const struct sock_cgroup_data *cgroup);
/* The caller's tickets have left. */
void rxe_hop_put(struct rxe_hop *hop);

/* From process context, for a sender that is stopped: gives up its place and its turn. */
void rxe_hop_leave(struct rxe_ticket *ticket);

/* The rest is called with bottom halves off, and may wake other tickets. */

u32 rxe_hop_queue_up(struct rxe_ticket *ticket);
/* Whoever has the turn at the start of a run calls this at its end. */
void rxe_hop_end_turn(struct rxe_ticket *ticket);
/* Counts @skb until the queues have passed it on. Turns and rates count only what was @admitted. */
void rxe_hop_charge(struct rxe_ticket *ticket, struct sk_buff *skb, bool admitted);
/* The peer has sent a congestion notification. False if the path does not use ECN. */
bool rxe_hop_slow_down(struct rxe_hop *hop);

/* Gives @skb the hop's socket without counting it, unless it has been charged. */
static inline void rxe_hop_claim(const struct rxe_hop *hop, struct sk_buff *skb)
{
	if (skb->sk)
		return;
	sock_hold(hop->sk);
	skb->sk = hop->sk;
	skb->destructor = sock_efree;
}

/* How many bytes the next batch should have at most; or 0, and the ticket will be woken. */
static inline u32 rxe_hop_admit(struct rxe_ticket *ticket)
{
	const struct rxe_hop *hop = ticket->hop;
	int budget = READ_ONCE(hop->sk->sk_sndbuf);

	if (likely(!READ_ONCE(hop->tickets) && !READ_ONCE(hop->pace.rate) &&
		   sk_wmem_alloc_get(hop->sk) < budget))
		return budget / 2;
	return rxe_hop_queue_up(ticket);
}

static inline bool rxe_hop_has_turn(const struct rxe_ticket *ticket)
{
	return READ_ONCE(ticket->has_turn);
}

static inline bool rxe_hop_is_in_line(const struct rxe_ticket *ticket)
{
	return !list_empty(&ticket->node);
}

/* Whether the sender has been held back, and has not yet used the turn that follows. */
static inline bool rxe_hop_holds_back(const struct rxe_ticket *ticket)
{
	return rxe_hop_is_in_line(ticket) || rxe_hop_has_turn(ticket);
}

#endif
