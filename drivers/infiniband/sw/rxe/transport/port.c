// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <rdma/ib_cache.h>

#include "transport/port.h"
#include "transport/qp.h"

/* IPv6, UDP, the BTH, a RETH and the ICRC. */
#define PACKET_OVERHEAD 80

struct member {
	struct hlist_node node;
	struct in6_addr group;
	struct rxe_qp *qp;
	unsigned int lids;	/* RoCE ignores them, but the core attaches and detaches each */
	struct rcu_head rcu;
};

#define for_each_in_group(port, member, ip)						\
	hash_for_each_possible_rcu((port)->members, member, node, ipv6_addr_hash(ip),	\
				   lockdep_is_held(&(port)->groups_lock))

void rxe_port_init(struct rxe_port *port)
{
	/* These fail only on bad parameters. */
	rhashtable_init(&port->qps, &rxe_number_params);
	rhashtable_init(&port->keys, &rxe_number_params);
	xa_init_flags(&port->handles, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ);
	mutex_init(&port->groups_lock);
}

void rxe_port_destroy(struct rxe_port *port)
{
	rxe_link_destroy(&port->link);
	rhashtable_destroy(&port->qps);
	rhashtable_destroy(&port->keys);
	xa_destroy(&port->handles);
}

enum ib_mtu rxe_port_mtu(const struct rxe_port *port)
{
	return ib_mtu_int_to_enum((int)READ_ONCE(port->link.ndev->mtu) - PACKET_OVERHEAD);
}

int rxe_port_path(struct rxe_port *port, const struct ib_global_route *grh, struct rxe_path *path)
{
	struct net_device *ndev;

	*path = (struct rxe_path){
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.hop_limit = grh->hop_limit,
		.traffic_class = grh->traffic_class,
	};
	memcpy(&path->source, &grh->sgid_attr->gid, sizeof(path->source));
	memcpy(&path->destination, &grh->dgid, sizeof(path->destination));
	if (ipv6_addr_v4mapped(&path->source) != ipv6_addr_v4mapped(&path->destination))
		return -EINVAL;

	guard(rcu)();
	ndev = rdma_read_gid_attr_ndev_rcu(grh->sgid_attr);
	if (IS_ERR(ndev) || !net_eq(dev_net(ndev), port->link.net))
		return -EINVAL;
	path->ifindex = ndev->ifindex;
	return 0;
}

/* Counts a group's members, and finds @qp among them. */
static unsigned int survey(struct rxe_port *port, const struct in6_addr *group, struct rxe_qp *qp,
			   struct member **found)
{
	unsigned int count = 0;
	struct member *member;

	*found = NULL;
	for_each_in_group(port, member, group) {
		if (!ipv6_addr_equal(&member->group, group))
			continue;
		count++;
		if (member->qp == qp)
			*found = member;
	}
	return count;
}

int rxe_port_attach(struct rxe_port *port, struct rxe_qp *qp, const struct in6_addr *group)
{
	struct member *member;
	unsigned int count;
	int err;

	guard(mutex)(&port->groups_lock);
	count = survey(port, group, qp, &member);
	if (member) {
		member->lids++;
		return 0;
	}
	if (count == RXE_MAX_GROUP_QPS || (!count && port->groups == RXE_MAX_GROUPS))
		return -ENOMEM;
	member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	if (!member)
		return -ENOMEM;
	err = count ? 0 : rxe_link_join(&port->link, group);
	if (err) {
		kfree(member);
		return err;
	}
	member->group = *group;
	member->qp = qp;
	member->lids = 1;
	hash_add_rcu(port->members, &member->node, ipv6_addr_hash(group));
	port->groups += !count;
	qp->groups++;
	return 0;
}

int rxe_port_detach(struct rxe_port *port, struct rxe_qp *qp, const struct in6_addr *group)
{
	struct member *member;
	unsigned int count;

	guard(mutex)(&port->groups_lock);
	count = survey(port, group, qp, &member);
	if (!member)
		return -EINVAL;
	if (--member->lids)
		return 0;
	hash_del_rcu(&member->node);
	kfree_rcu(member, rcu);
	qp->groups--;
	if (count == 1) {
		rxe_link_leave(&port->link, group);
		port->groups--;
	}
	return 0;
}

static void post(struct rxe_port *port, struct rxe_engine *engine, struct sk_buff *skb)
{
	if (engine && rxe_engine_post(engine, skb))
		return;
	if (!engine)
		rxe_count(port->link.stats, bad_packet);
	kfree_skb(skb);
}

static void deliver_to_group(struct rxe_port *port, struct sk_buff *skb,
			     const struct in6_addr *group)
{
	struct member *member;

	for_each_in_group(port, member, group) {
		struct sk_buff *copy;

		if (!ipv6_addr_equal(&member->group, group))
			continue;
		copy = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (copy)
			post(port, &member->qp->responder.engine, copy);
	}
	consume_skb(skb);
}

/* A packet's QP number, with a bit above it if it is a response. */
#define IS_RESPONSE BIT(24)

static u32 target_at(const struct sk_buff *skb, u32 offset)
{
	struct rxe_bth copy;
	const struct rxe_bth *bth = skb_header_pointer(skb, offset, sizeof(copy), &copy);

	if (!bth)
		return 0;
	return (be32_to_cpu(bth->qpn) & RXE_24_BITS) |
	       (rxe_kind_is_response(rxe_opcodes[bth->opcode].kind) ? IS_RESPONSE : 0);
}

static void deliver_to_target(struct rxe_port *port, struct sk_buff *skb, u32 target)
{
	struct rxe_qp *qp = rxe_number_find(&port->qps, target & RXE_24_BITS, struct rxe_qp);
	struct in6_addr from, to;

	rxe_burst_source(skb, &from);
	rxe_burst_destination(skb, &to);
	if (unlikely(target == RXE_MULTICAST_QPN))
		deliver_to_group(port, skb, &to);
	else if (!qp || !rxe_qp_accepts(qp, &from, &to))
		post(port, NULL, skb);
	else
		post(port, target & IS_RESPONSE ? &qp->requester.engine : &qp->responder.engine, skb);
}

bool rxe_expects(struct rxe_link *link, const struct sk_buff *skb)
{
	struct rxe_port *port = container_of(link, struct rxe_port, link);

	return rxe_number_find(&port->qps, target_at(skb, 0) & RXE_24_BITS, struct rxe_qp);
}

/* GRO may have merged packets for several engines. Each gets a burst of its own. */
void rxe_deliver(struct rxe_link *link, struct sk_buff *skb)
{
	struct rxe_port *port = container_of(link, struct rxe_port, link);
	struct rxe_burst *burst = rxe_burst(skb);
	u32 target = target_at(skb, 0);
	u16 index = 1;

	rxe_count_add(link->stats, rcvd_pkts, DIV_ROUND_UP(burst->end, burst->packet_size));
	rxe_count_add(link->stats, rcvd_bytes, burst->end);

	for (u32 offset = burst->packet_size; offset < burst->end && !burst->same_device;
	     offset += burst->packet_size, index++) {
		u32 next = target_at(skb, offset);
		struct sk_buff *part;

		if (likely(next == target))
			continue;
		part = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (part) {
			rxe_burst(part)->end = offset;
			deliver_to_target(port, part, target);
		}
		burst->offset = offset;
		burst->index = index;
		target = next;
	}
	deliver_to_target(port, skb, target);
}
