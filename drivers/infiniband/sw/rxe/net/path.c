// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <net/ip6_route.h>
#include <net/route.h>

#include "net/path.h"
#include "wire/headers.h"

static struct dst_entry *look_up_v4(struct net *net, const struct rxe_path *path, u16 source_port)
{
	struct flowi4 flow = {
		.flowi4_oif = path->ifindex,
		.flowi4_proto = IPPROTO_UDP,
		.saddr = path->source.s6_addr32[3],
		.daddr = path->destination.s6_addr32[3],
		.fl4_sport = htons(source_port),
		.fl4_dport = htons(RXE_UDP_PORT),
	};
	struct rtable *rt = ip_route_output_key(net, &flow);

	return IS_ERR(rt) ? NULL : &rt->dst;
}

static __maybe_unused struct dst_entry *look_up_v6(struct net *net, const struct rxe_path *path,
						   u16 source_port)
{
	struct flowi6 flow = {
		.flowi6_oif = path->ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.saddr = path->source,
		.daddr = path->destination,
		.fl6_sport = htons(source_port),
		.fl6_dport = htons(RXE_UDP_PORT),
	};
	struct dst_entry *dst;

	if (!ipv6_mod_enabled())
		return NULL;
	dst = ip6_route_output(net, NULL, &flow);
	if (dst->error) {
		dst_release(dst);
		return NULL;
	}
	/* IPsec's policies. For IPv4 the routing call has applied them. */
	dst = xfrm_lookup_route(net, dst, flowi6_to_flowi(&flow), NULL, 0);
	return IS_ERR(dst) ? NULL : dst;
}

struct dst_entry *rxe_route_look_up(struct dst_cache *cache, struct net *net,
				    const struct rxe_path *path, u16 source_port)
{
	struct dst_entry *dst = NULL;

	if (ipv6_addr_v4mapped(&path->destination)) {
		dst = look_up_v4(net, path, source_port);
		if (dst)
			dst_cache_set_ip4(cache, dst, path->source.s6_addr32[3]);
#if IS_REACHABLE(CONFIG_IPV6)
	} else {
		dst = look_up_v6(net, path, source_port);
		if (dst)
			dst_cache_set_ip6(cache, dst, &path->source);
#endif
	}
	return dst;
}

bool rxe_route_is_resolved(const struct dst_entry *dst, const struct rxe_path *path)
{
	const struct in6_addr *ip = &path->destination;
	struct neighbour *next = dst_neigh_lookup(dst, ip->s6_addr + 12 * ipv6_addr_v4mapped(ip));
	bool resolved = next && READ_ONCE(next->nud_state) & NUD_VALID;

	if (next)
		neigh_release(next);
	return resolved;
}
