/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * A hop gives backpressure for the local queues on the way to one peer: the neighbour's queue, the
 * qdisc and the NIC. Those drop packets silently when they are full, so a hop admits only as many
 * bytes as they drain in a few milliseconds. When the hop is full, senders wait in a line, and take
 * turns.
 *
 * The bytes are counted by the write accounting of an otherwise unused socket. So no queued skb
 * points into this module, and the module can be unloaded while skbs wait. The stack also finds a
 * packet's cgroups through that socket, so only QPs of the same cgroups share a hop.
 */
#ifndef RXE_NET_HOP_H
#define RXE_NET_HOP_H

#include <linux/interrupt.h>
#include <net/sock.h>

#include "net/cgroup.h"
#include "net/offload.h"
#include "net/pace.h"
#include "net/path.h"

/* A sender's place in the line. The hop's lock guards it. */
struct rxe_ticket {
	struct rxe_hop *hop;
	/* Called when the sender's turn comes, with bottom halves off and the hop locked. */
	void (*wake)(struct rxe_ticket *ticket);
	struct list_head node;
	bool has_turn;
	int turn;	/* the bytes left in this turn */
};

struct rxe_hop {
	struct sock *sk;	/* its send buffer's size is the budget */
	bool uses_ecn;
	bool for_datagrams;
	struct rxe_offload_path offload;

	spinlock_t lock;	/* guards what follows, up to the timers */
	struct list_head line;
	unsigned int tickets;	/* in the line, or having the turn */
	bool turn_is_out;
	u64 full_since;		/* when the hop became full, or 0 */
	u32 queued_at_check;
	bool stuck;		/* the queues do not drain, so senders stop waiting */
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

/*
 * Both sleep. Without a @path, this returns the hop that all datagrams share. NULL if out of
 * memory.
 */
struct rxe_hop *rxe_hop_get(const struct rxe_link *link, const struct rxe_path *path,
			    const struct sock_cgroup_data *cgroup);
/* The caller must first call rxe_hop_leave() for each of its tickets. */
void rxe_hop_put(struct rxe_hop *hop);

/* From process context, for a sender that is stopped: gives up its place and its turn. */
void rxe_hop_leave(struct rxe_ticket *ticket);

/* The rest is called with bottom halves off, and may wake other tickets. */

u32 rxe_hop_queue_up(struct rxe_ticket *ticket);
/* A sender that has the turn when its engine starts a run must call this when the run ends. */
void rxe_hop_end_turn(struct rxe_ticket *ticket);
/* Counts @bytes against the turn and the rate. */
void rxe_hop_meter(struct rxe_ticket *ticket, u32 bytes);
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

/*
 * The most bytes for the next batch. If 0, the sender waits in line, and its ticket is woken later.
 */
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

/*
 * Counts @skb against the budget until it is freed. Only an skb that rxe_hop_admit() has @admitted
 * also counts against the turn and the rate.
 */
static inline void rxe_hop_charge(struct rxe_ticket *ticket, struct sk_buff *skb, bool admitted)
{
	const struct rxe_hop *hop = ticket->hop;

	if (unlikely(hop->uses_ecn || rxe_hop_has_turn(ticket)) && admitted)
		rxe_hop_meter(ticket, skb->len);
	/* A stuck hop is not charged for more packets, or it could never recover. */
	if (likely(!READ_ONCE(hop->stuck)))
		skb_set_owner_w(skb, hop->sk);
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
