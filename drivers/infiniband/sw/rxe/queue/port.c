// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <rdma/ib_cache.h>

#include "queue/port.h"

/* IPv6, UDP, the BTH, a RETH and the ICRC. */
#define PACKET_OVERHEAD 80

void rxe_port_init(struct rxe_port *port)
{
	/* It fails only on bad parameters. */
	rhashtable_init(&port->keys.table, &rxe_number_params);
	xa_init_flags(&port->handles, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_IRQ);
}

void rxe_port_destroy(struct rxe_port *port)
{
	rxe_link_destroy(&port->link);
	rhashtable_destroy(&port->keys.table);
	xa_destroy(&port->handles);
}

int rxe_refuse_for(struct rxe_party *party, enum rxe_op verb, int err, struct rxe_facts *facts)
{
	facts->op = verb;
	facts->status = -err;
	rxe_report(party, RXE_OUTCOME_VERB, facts);
	return err;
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
