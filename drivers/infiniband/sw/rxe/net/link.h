/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device's attachment to a netdev: its UDP sockets, addresses and groups. */
#ifndef RXE_NET_LINK_H
#define RXE_NET_LINK_H

#include <linux/netdevice.h>
#include <net/addrconf.h>

#include "cause/record.h"
#include "lab/watch.h"
#include "stats.h"

struct rxe_link {
	struct list_head node;
	unsigned int serial;	/* the order of creation within the namespace */
	void *owner;		/* for the ops */
	struct net_device *ndev;
	struct net *net;
	struct rxe_stats __percpu *stats;
	atomic_t backlog;	/* bytes of queued skbs: see rxe_batch_charge() */
	struct rxe_record record;
	struct rxe_watch watch;
};

/* Callbacks for received packets. All are called under RCU, with bottom halves off. */
struct rxe_link_ops {
	/* Whether @link has the QP that the first packet of @skb names. */
	bool (*has_target)(struct rxe_link *link, const struct sk_buff *skb);
	/* Takes ownership of a batch. The caller may hold a lock, so this only wakes engines. */
	void (*deliver)(struct rxe_link *link, struct sk_buff *skb);
	/* One is called after @deliver, with no lock held: @run_soon if more packets are coming. */
	void (*run)(void);
	void (*run_soon)(void);
};

/* A packet that a link sends to itself goes straight to @deliver. */
extern const struct rxe_link_ops *rxe_link_ops;

struct rxe_link_address;

/* All that follows sleeps, unless it says otherwise. */
int rxe_links_init(const struct rxe_link_ops *ops);
void rxe_links_exit(void);

/* Port 4791 opens with a namespace's first link, and closes with its last. -EADDRINUSE if taken. */
int rxe_link_open(struct rxe_link *link, struct net_device *ndev, const char *name);

/* The caller has removed the link's addresses. On return, no packet can reach the link. */
void rxe_link_close(struct rxe_link *link);
/* Frees the link's counters and its record, which stay usable after rxe_link_close(). */
void rxe_link_destroy(struct rxe_link *link);

/* An IPv4 address is given in its mapped form. @ndev may be a VLAN of the link. */
struct rxe_link_address *rxe_link_add_address(struct rxe_link *link, const struct in6_addr *ip,
					      const struct net_device *ndev);
void rxe_link_remove_address(struct rxe_link_address *address);
/* All the open links of @link's namespace, to be walked under RCU. It does not sleep. */
struct list_head *rxe_links_beside(const struct rxe_link *link);
/* Whether @link alone has @ip: a macvlan's addresses are its parent's too. It does not sleep. */
bool rxe_link_owns_address(const struct rxe_link *link, const struct in6_addr *ip);

static inline bool rxe_ip_is_multicast(const struct in6_addr *ip)
{
	return ipv6_addr_v4mapped(ip) ? ipv4_is_multicast(ip->s6_addr32[3]) :
					ipv6_addr_is_multicast(ip);
}

/*
 * Joins or leaves a multicast group. Takes the RTNL. -EAFNOSUPPORT if the netdev lacks the group's
 * address family.
 */
int rxe_link_set_member(struct rxe_link *link, const struct in6_addr *group, bool member);

#endif
