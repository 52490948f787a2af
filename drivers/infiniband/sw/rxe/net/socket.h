/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* UDP port 4791 of a namespace. Each CPU has sockets of its own, so they share no lock. */
#ifndef RXE_NET_SOCKET_H
#define RXE_NET_SOCKET_H

#include <linux/skbuff.h>

struct rxe_sockets;

struct rxe_socket_ops {
	/* Takes ownership of a batch. Under RCU, with bottom halves off and its socket locked. */
	void (*receive)(struct net *net, struct sk_buff *skb);
	/* Called after @receive, with no lock held. @more: more batches are about to come. */
	void (*received)(bool more);
};

/* Sleeps. An ERR_PTR on failure: -EADDRINUSE if the port is taken. */
struct rxe_sockets *rxe_sockets_open(struct net *net, const struct rxe_socket_ops *ops);
/* Sleeps, until no CPU is still receiving. */
void rxe_sockets_close(struct rxe_sockets *sockets);

#endif
