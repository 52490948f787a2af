// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <linux/hashtable.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <net/addrconf.h>
#include <net/netns/generic.h>

#include "net/batch.h"
#include "net/link.h"
#include "net/socket.h"

struct rxe_link_address {
	struct hlist_node node;
	struct in6_addr ip;
	int ifindex;
	struct rxe_link *link;
	struct rcu_head rcu;
};

struct namespace {
	struct list_head links;
	unsigned int open_links, serials;
	struct rxe_sockets *sockets;
	DECLARE_HASHTABLE(addresses, 6);
};

const struct rxe_link_ops *rxe_link_ops;
static unsigned int namespace_id;
static DEFINE_MUTEX(sockets_lock);
static DEFINE_MUTEX(addresses_lock);
static DECLARE_WAIT_QUEUE_HEAD(link_closed);

static struct namespace *namespace_of(const struct net *net)
{
	return net_generic(net, namespace_id);
}

struct rxe_link_address *rxe_link_add_address(struct rxe_link *link, const struct in6_addr *ip,
					      const struct net_device *ndev)
{
	struct rxe_link_address *address;

	if (!net_eq(dev_net(ndev), link->net))
		return NULL;
	address = kzalloc(sizeof(*address), GFP_KERNEL);
	if (!address)
		return ERR_PTR(-ENOMEM);
	address->ip = *ip;
	address->ifindex = ndev->ifindex;
	address->link = link;

	guard(mutex)(&addresses_lock);
	hash_add_rcu(namespace_of(link->net)->addresses, &address->node, ipv6_addr_hash(ip));
	return address;
}

void rxe_link_remove_address(struct rxe_link_address *address)
{
	if (!address)
		return;
	guard(mutex)(&addresses_lock);
	hash_del_rcu(&address->node);
	kfree_rcu(address, rcu);
}

struct list_head *rxe_links_beside(const struct rxe_link *link)
{
	return &namespace_of(link->net)->links;
}

#define for_each_in_bucket(ns, address, ip) \
	hash_for_each_possible_rcu((ns)->addresses, address, node, ipv6_addr_hash(ip))

bool rxe_link_owns_address(const struct rxe_link *link, const struct in6_addr *ip)
{
	struct rxe_link_address *address;
	bool found = false;

	guard(rcu)();
	for_each_in_bucket(namespace_of(link->net), address, ip) {
		if (!ipv6_addr_equal(&address->ip, ip))
			continue;
		if (address->link != link)
			return false;
		found = true;
	}
	return found;
}

/*
 * Chooses between two links that share an address: the older if it has the packet's QP, else the
 * newer. Every link has a QP1, so those packets go to the oldest, which is the one that rdma_cm
 * uses.
 */
static struct rxe_link *better_link(struct rxe_link *a, struct rxe_link *b,
				    const struct sk_buff *skb)
{
	if (a->serial > b->serial)
		swap(a, b);
	return rxe_link_ops->has_target(a, skb) ? a : b;
}

static struct rxe_link *link_for(struct namespace *ns, const struct sk_buff *skb,
				 const struct in6_addr *ip)
{
	struct rxe_link_address *address;
	struct rxe_link *link = NULL;

	/* Traffic between two addresses of this host arrives on the loopback. */
	for_each_in_bucket(ns, address, ip)
		if (ipv6_addr_equal(&address->ip, ip) &&
		    (address->ifindex == skb->skb_iif || skb->skb_iif == LOOPBACK_IFINDEX))
			link = link ? better_link(link, address->link, skb) : address->link;
	return link;
}

static bool link_serves(struct namespace *ns, const struct rxe_link *link, int ifindex)
{
	struct rxe_link_address *address;
	int bucket;

	hash_for_each_rcu(ns->addresses, bucket, address, node)
		if (address->link == link && address->ifindex == ifindex)
			return true;
	return false;
}

static noinline __cold void drop_malformed(struct rxe_link *link, struct sk_buff *skb)
{
	rxe_count(link->stats, bad_packet);
	rxe_report_stray(&link->record, rxe_batch_describe(skb, RXE_FACTS(malformed_packet)));
	kfree_skb(skb);
}

static void hand_over(struct rxe_link *link, struct sk_buff *skb)
{
	if (rxe_batch_init(skb, false))
		rxe_link_ops->deliver(link, skb);
	else
		drop_malformed(link, skb);
}

/* The packet is for no link, so the namespace's oldest keeps the record. */
static noinline __cold void drop_homeless(struct namespace *ns, struct sk_buff *skb,
					  const struct in6_addr *ip)
{
	struct rxe_link *link = list_first_or_null_rcu(&ns->links, struct rxe_link, node);
	struct rxe_facts *facts = RXE_FACTS(no_device_at_address);

	memcpy(&facts->values[2], ip, sizeof(*ip));
	rxe_batch_source(skb, (struct in6_addr *)facts->peer);
	if (link)
		rxe_report_stray(&link->record, facts);
	kfree_skb(skb);
}

static void receive_skb(struct net *net, struct sk_buff *skb)
{
	struct namespace *ns = namespace_of(net);
	struct rxe_link *link;
	struct in6_addr ip;

	rxe_batch_destination(skb, &ip);
	link = link_for(ns, skb, &ip);
	if (likely(link)) {
		hand_over(link, skb);
		return;
	}
	if (!rxe_ip_is_multicast(&ip)) {
		drop_homeless(ns, skb, &ip);
		return;
	}
	list_for_each_entry_rcu(link, &ns->links, node) {
		struct sk_buff *copy;

		if (!link_serves(ns, link, skb->skb_iif))
			continue;
		copy = skb_clone(skb, GFP_ATOMIC | __GFP_NOWARN);
		if (copy)
			hand_over(link, copy);
	}
	consume_skb(skb);
}

/* If more packets are coming, defer the engines, so that one run and one ACK cover them all. */
static void run_engines(bool more)
{
	if (more)
		rxe_link_ops->run_soon();
	else
		rxe_link_ops->run();
}

static const struct rxe_socket_ops socket_ops = { receive_skb, run_engines };

int rxe_link_open(struct rxe_link *link, struct net_device *ndev, const char *name)
{
	struct namespace *ns = namespace_of(dev_net(ndev));

	link->stats = alloc_percpu(struct rxe_stats);
	if (!link->stats || rxe_record_init(&link->record, name, dev_net(ndev), link->stats))
		return -ENOMEM;

	guard(mutex)(&sockets_lock);
	if (!ns->open_links)
		ns->sockets = rxe_sockets_open(dev_net(ndev), &socket_ops);
	if (IS_ERR(ns->sockets))
		return PTR_ERR(ns->sockets);
	ns->open_links++;
	link->serial = ns->serials++;
	list_add_tail_rcu(&link->node, &ns->links);
	link->net = dev_net(ndev);
	link->ndev = ndev;
	dev_hold(ndev);
	return 0;
}

void rxe_link_close(struct rxe_link *link)
{
	struct namespace *ns;

	if (!link->ndev)
		return;
	ns = namespace_of(link->net);
	guard(mutex)(&sockets_lock);
	list_del_rcu(&link->node);
	if (ns->open_links == 1)
		rxe_sockets_close(ns->sockets);
	else
		synchronize_net();
	dev_put(link->ndev);
	WRITE_ONCE(ns->open_links, ns->open_links - 1);
	wake_up_all(&link_closed);
}

void rxe_link_destroy(struct rxe_link *link)
{
	rxe_record_destroy(&link->record);
	free_percpu(link->stats);
}

int rxe_link_set_member(struct rxe_link *link, const struct in6_addr *group, bool member)
{
	struct in_device *in_dev;
	int err = -EAFNOSUPPORT;

	rtnl_lock();
	in_dev = __in_dev_get_rtnl(link->ndev);
	if (!ipv6_addr_v4mapped(group)) {
		if (IS_REACHABLE(CONFIG_IPV6))
			err = (member ? ipv6_dev_mc_inc : ipv6_dev_mc_dec)(link->ndev, group);
	} else if (in_dev) {
		(member ? ip_mc_inc_group : ip_mc_dec_group)(in_dev, group->s6_addr32[3]);
		err = 0;
	}
	rtnl_unlock();
	return err;
}

static int namespace_init(struct net *net)
{
	INIT_LIST_HEAD(&namespace_of(net)->links);
	return 0;
}

/* The namespace's netdevs are gone, so its links are closing. Wait, since their sockets use it. */
static void namespace_exit(struct net *net)
{
	wait_event(link_closed, !READ_ONCE(namespace_of(net)->open_links));
}

static struct pernet_operations namespace_ops = {
	.init = namespace_init,
	.exit = namespace_exit,
	.id = &namespace_id,
	.size = sizeof(struct namespace),
};

int rxe_links_init(const struct rxe_link_ops *ops)
{
	rxe_link_ops = ops;
	return register_pernet_subsys(&namespace_ops);
}

void rxe_links_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
}
