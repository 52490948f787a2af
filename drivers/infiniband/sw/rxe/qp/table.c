// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "qp/internal.h"

struct member {
	struct hlist_node node;
	struct in6_addr group;
	struct rxe_qp *qp;
	unsigned int lids;	/* RoCE ignores them, but the core attaches and detaches each */
	struct rcu_head rcu;
};

#define for_each_in_group(table, member, ip)						\
	hash_for_each_possible_rcu((table)->members, member, node, ipv6_addr_hash(ip),	\
				   lockdep_is_held(&(table)->groups_lock))

void rxe_qp_table_init(struct rxe_qp_table *table, struct rxe_port *port)
{
	table->port = port;
	port->link.owner = table;
	rhashtable_init(&table->qps, &rxe_number_params);
	mutex_init(&table->groups_lock);
}

void rxe_qp_table_destroy(struct rxe_qp_table *table)
{
	rhashtable_destroy(&table->qps);
}

void rxe_qp_table_end_hold(struct rxe_qp_table *table, struct rxe_cq *cq)
{
	u32 qpn = xchg(&cq->holding_qpn, 0);
	struct rxe_qp *qp;

	if (!qpn)
		return;
	guard(rcu)();
	qp = rxe_number_find(&table->qps, qpn, struct rxe_qp);
	if (qp)
		rxe_requester_end_hold(&qp->requester, cq);
}

/* Counts a group's members, and finds @qp among them. */
static unsigned int survey_group(struct rxe_qp_table *table, const struct in6_addr *group,
				 struct rxe_qp *qp, struct member **found)
{
	unsigned int count = 0;
	struct member *member;

	*found = NULL;
	for_each_in_group(table, member, group) {
		if (!ipv6_addr_equal(&member->group, group))
			continue;
		count++;
		if (member->qp == qp)
			*found = member;
	}
	return count;
}

int rxe_qp_join(struct rxe_qp *qp, const struct in6_addr *group)
{
	struct rxe_qp_table *table = qp->table;
	struct member *member;
	unsigned int count;
	int err;

	guard(mutex)(&table->groups_lock);
	count = survey_group(table, group, qp, &member);
	if (member) {
		member->lids++;
		return 0;
	}
	if (count == RXE_MAX_GROUP_QPS || (!count && table->groups == RXE_MAX_GROUPS))
		return -ENOMEM;
	member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	if (!member)
		return -ENOMEM;
	err = count ? 0 : rxe_link_set_member(&table->port->link, group, true);
	if (err) {
		kfree(member);
		return err;
	}
	member->group = *group;
	member->qp = qp;
	member->lids = 1;
	hash_add_rcu(table->members, &member->node, ipv6_addr_hash(group));
	table->groups += !count;
	qp->groups++;
	return 0;
}

int rxe_qp_leave(struct rxe_qp *qp, const struct in6_addr *group)
{
	struct rxe_qp_table *table = qp->table;
	struct member *member;
	unsigned int count;

	guard(mutex)(&table->groups_lock);
	count = survey_group(table, group, qp, &member);
	if (!member)
		return -EINVAL;
	if (--member->lids)
		return 0;
	hash_del_rcu(&member->node);
	kfree_rcu(member, rcu);
	qp->groups--;
	if (count == 1) {
		rxe_link_set_member(&table->port->link, group, false);
		table->groups--;
	}
	return 0;
}

static void post_or_drop(struct rxe_engine *engine, struct sk_buff *skb)
{
	if (!rxe_engine_post(engine, skb))
		kfree_skb(skb);
}

static noinline void deliver_to_group(struct rxe_qp_table *table, struct sk_buff *skb)
{
	struct in6_addr group;
	struct member *member;

	rxe_batch_destination(skb, &group);
	for_each_in_group(table, member, &group) {
		struct sk_buff *copy;

		if (!ipv6_addr_equal(&member->group, &group))
			continue;
		copy = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (copy)
			post_or_drop(&member->qp->responder.engine, copy);
	}
	consume_skb(skb);
}

/* A packet's QP number, with a bit above it if it is a response. */
#define IS_RESPONSE BIT(24)

static u32 target_of(const struct rxe_bth *bth)
{
	return (be32_to_cpu(bth->qpn) & RXE_24_BITS) |
	       (rxe_kind_is_response(rxe_opcodes[bth->opcode].kind) ? IS_RESPONSE : 0);
}

static noinline u32 copy_target_at(const struct sk_buff *skb, u32 offset)
{
	struct rxe_bth bth;

	return skb_copy_bits(skb, offset, &bth, sizeof(bth)) ? 0 : target_of(&bth);
}

static __always_inline u32 target_at(const struct sk_buff *skb, struct rxe_pieces *walk, u32 offset)
{
	const void *bth = rxe_pieces_find(walk, offset, sizeof(struct rxe_bth));

	return likely(bth) ? target_of(bth) : copy_target_at(skb, offset);
}

/* A connected QP hears only its peer. */
static bool connection_accepts(const struct rxe_connection *conn, const struct sk_buff *skb)
{
	struct in6_addr from, to;

	rxe_batch_source(skb, &from);
	rxe_batch_destination(skb, &to);
	if (conn->service == RXE_UD)
		return !rxe_ip_is_multicast(&to);
	return ipv6_addr_equal(&from, &conn->path.destination) &&
	       ipv6_addr_equal(&to, &conn->path.source);
}

static void deliver_to_target(struct rxe_qp_table *table, struct sk_buff *skb, u32 target)
{
	struct rxe_qp *qp = rxe_number_find(&table->qps, target & RXE_24_BITS, struct rxe_qp);

	if (unlikely(target == RXE_MULTICAST_QPN))
		deliver_to_group(table, skb);
	else if (!qp || !connection_accepts(&qp->conn, skb))
		rxe_qp_drop_batch(table, qp, target & RXE_24_BITS, skb);
	else
		post_or_drop(target & IS_RESPONSE ? &qp->requester.engine : &qp->responder.engine,
			     skb);
}

static bool has_target(struct rxe_link *link, const struct sk_buff *skb)
{
	struct rxe_qp_table *table = link->owner;

	return rxe_number_find(&table->qps, copy_target_at(skb, 0) & RXE_24_BITS, struct rxe_qp);
}

/* GRO may have merged packets for several engines. Each gets a batch of its own. */
static void deliver_batch(struct rxe_link *link, struct sk_buff *skb)
{
	struct rxe_qp_table *table = link->owner;
	struct rxe_batch *batch = rxe_batch(skb);
	struct rxe_pieces walk = rxe_pieces_of(skb);
	u32 target = target_at(skb, &walk, 0);

	rxe_count_add(link->stats, rcvd_pkts, DIV_ROUND_UP(batch->end, batch->packet_size));
	rxe_count_add(link->stats, rcvd_bytes, batch->end);

	for (u32 offset = batch->packet_size; offset < batch->end && !batch->same_device;
	     offset += batch->packet_size) {
		u32 next = target_at(skb, &walk, offset);
		struct sk_buff *part;

		if (likely(next == target))
			continue;
		part = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (part) {
			rxe_batch(part)->end = offset;
			deliver_to_target(table, part, target);
		}
		rxe_batch_advance(skb, (offset - batch->offset) / batch->packet_size);
		target = next;
	}
	deliver_to_target(table, skb, target);
}

const struct rxe_link_ops rxe_qp_link_ops = {
	.has_target = has_target,
	.deliver = deliver_batch,
	.run = rxe_engines_run,
	.run_soon = rxe_engines_run_soon,
};
