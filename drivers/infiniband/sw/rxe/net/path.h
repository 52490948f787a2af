/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where packets go, and the cached route that takes them there. */
#ifndef RXE_NET_PATH_H
#define RXE_NET_PATH_H

#include <net/dst_cache.h>

#include "net/link.h"

/* IPv4 addresses are in their mapped form. There is no padding: memcmp() works. */
struct rxe_path {
	struct in6_addr source, destination;
	int ifindex;
	u32 flow_label;
	u16 hop_limit;
	u16 traffic_class;
};

struct dst_entry *rxe_route_look_up(struct dst_cache *cache, struct net *net,
				    const struct rxe_path *path, u16 source_port);

/*
 * A reference to the route, from @cache unless anything has changed; or NULL. Bottom halves are
 * off. The caller must reset @cache when the path changes.
 */
static inline struct dst_entry *rxe_route_get(struct dst_cache *cache, struct net *net,
					      const struct rxe_path *path, u16 source_port)
{
	return dst_cache_get(cache) ?: rxe_route_look_up(cache, net, path, source_port);
}

/* Whether packets to @path can leave without waiting for ARP or neighbour discovery. */
bool rxe_route_is_resolved(const struct dst_entry *dst, const struct rxe_path *path);

#endif
