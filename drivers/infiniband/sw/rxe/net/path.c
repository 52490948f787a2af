// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <net/ip6_route.h>
#include <net/route.h>
#include <net/rtnetlink.h>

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

static struct dst_entry *look_up_v6(struct net *net, const struct rxe_path *path, u16 source_port,
				    u32 *cookie)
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

	if (!IS_REACHABLE(CONFIG_IPV6) || !ipv6_mod_enabled())
		return NULL;
	dst = ip6_route_output(net, NULL, &flow);
	if (dst->error) {
		dst_release(dst);
		return NULL;
	}
	/* IPsec's policies. For IPv4 the routing call has applied them. */
	dst = xfrm_lookup_route(net, dst, flowi6_to_flowi(&flow), NULL, 0);
	if (IS_ERR(dst))
		return NULL;
	*cookie = rt6_get_cookie(container_of(dst, struct rt6_info, dst));
	return dst;
}

static bool is_software(const struct net_device *dev)
{
	return dev->flags & IFF_LOOPBACK ||
	       (dev->rtnl_link_ops && !strcmp(dev->rtnl_link_ops->kind, "veth"));
}

struct dst_entry *rxe_route_get(struct rxe_route *route, struct net *net,
				const struct rxe_path *path, u16 source_port)
{
	if (likely(route->dst && dst_check(route->dst, route->cookie)))
		return route->dst;

	rxe_route_forget(route);
	if (ipv6_addr_v4mapped(&path->destination))
		route->dst = look_up_v4(net, path, source_port);
	else
		route->dst = look_up_v6(net, path, source_port, &route->cookie);
	route->software = route->dst && is_software(route->dst->dev);
	return route->dst;
}

void rxe_route_forget(struct rxe_route *route)
{
	dst_release(route->dst);
	route->dst = NULL;
	route->cookie = 0;
}
