/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device's attachment to a netdev: its UDP sockets, addresses and groups. */
#ifndef RXE_NET_LINK_H
#define RXE_NET_LINK_H

#include <linux/in6.h>
#include <linux/netdevice.h>

#include "stats.h"

struct rxe_link {
	struct list_head node;
	unsigned int serial;	/* lower in the older links of its namespace */
	struct net_device *ndev;
	struct net *net;
	struct rxe_stats __percpu *stats;
	atomic_t backlog;	/* bytes of skb: see rxe_burst_charge() */
};

struct rxe_link_address;

int rxe_links_init(void);
void rxe_links_exit(void);

/* Port 4791 opens with a namespace's first link, and closes with its last. */
int rxe_link_open(struct rxe_link *link, struct net_device *ndev);

/* Its addresses are gone by now. On return no packet can still reach it. */
void rxe_link_close(struct rxe_link *link);
/* Its counters last until this. */
void rxe_link_destroy(struct rxe_link *link);

/* An IPv4 address is given in its mapped form. @ndev may be a VLAN of the link. */
struct rxe_link_address *rxe_link_add_address(struct rxe_link *link, const struct in6_addr *ip,
					      const struct net_device *ndev);
void rxe_link_remove_address(struct rxe_link_address *address);
/* Whether @link has @ip, and no other link has: a macvlan's addresses are also its parent's. */
bool rxe_link_owns_address(const struct rxe_link *link, const struct in6_addr *ip);

bool rxe_ip_is_multicast(const struct in6_addr *ip);
int rxe_link_join(struct rxe_link *link, const struct in6_addr *group);
void rxe_link_leave(struct rxe_link *link, const struct in6_addr *group);

/*
 * The layer above supplies these. The first takes a burst, with bottom halves
 * off and perhaps a lock held; one of the others follows it, with no lock.
 */
void rxe_deliver(struct rxe_link *link, struct sk_buff *skb);
void rxe_engines_run(void);
void rxe_engines_run_soon(void);
/* And this: whether @link has the QP that the first packet of @skb names. */
bool rxe_expects(struct rxe_link *link, const struct sk_buff *skb);

#endif
