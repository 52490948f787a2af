/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where packets go, and the cached route that takes them there. */
#ifndef RXE_NET_PATH_H
#define RXE_NET_PATH_H

#include <net/dst.h>

#include "net/link.h"

/* IPv4 addresses are in their mapped form. There is no padding: memcmp() works. */
struct rxe_path {
	struct in6_addr source, destination;
	int ifindex;
	u32 flow_label;
	u16 hop_limit;
	u16 traffic_class;
};

struct rxe_route {
	struct dst_entry *dst;
	u32 cookie;
	bool software;	/* its netdev hands a batch on whole, to this kernel */
};

/* The route, looked up again if anything has changed; or NULL. */
struct dst_entry *rxe_route_get(struct rxe_route *route, struct net *net,
				const struct rxe_path *path, u16 source_port);
void rxe_route_forget(struct rxe_route *route);

/* Whether the packets of a batch will get the IPv4 IDs that their ICRCs assume. */
static inline bool rxe_route_takes_batches(const struct rxe_route *route)
{
	return route->dst && (route->software || !(route->dst->dev->features & NETIF_F_GSO_UDP_L4));
}

#endif
