/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a device's QPs share: the link, and the tables that packets are led by. */
#ifndef RXE_TRANSPORT_PORT_H
#define RXE_TRANSPORT_PORT_H

#include <linux/hashtable.h>
#include <linux/xarray.h>

#include "mem/numbers.h"
#include "net/path.h"

#define RXE_MAX_GROUPS		8192
#define RXE_MAX_GROUP_QPS	56

struct rxe_qp;

/* All that the tables hold is freed after an RCU grace period. */
struct rxe_port {
	struct rxe_link link;
	struct rhashtable qps, keys;
	struct xarray handles;
	u32 next_handle;

	struct mutex groups_lock;
	unsigned int groups;
	DECLARE_HASHTABLE(members, 8);

	atomic_t qkey_violations;
};

/* An address handle. */
struct rxe_handle {
	struct rxe_path path;
	const struct ib_pd *pd;
	struct rcu_head rcu;
};

void rxe_port_init(struct rxe_port *port);
void rxe_port_destroy(struct rxe_port *port);
int rxe_port_attach(struct rxe_port *port, struct rxe_qp *qp, const struct in6_addr *group);
int rxe_port_detach(struct rxe_port *port, struct rxe_qp *qp, const struct in6_addr *group);

/* The largest IB MTU whose packets fit the netdev's. */
enum ib_mtu rxe_port_mtu(const struct rxe_port *port);

/* -EINVAL unless the source GID is one of the port's, and of the destination's family. */
int rxe_port_path(struct rxe_port *port, const struct ib_global_route *grh, struct rxe_path *path);

#endif
