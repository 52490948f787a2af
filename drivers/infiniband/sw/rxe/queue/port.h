/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What a device's QPs share: the link, the keys and the address handles. */
#ifndef RXE_QUEUE_PORT_H
#define RXE_QUEUE_PORT_H

#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "mem/key.h"
#include "net/path.h"

/* All that the tables hold is freed after an RCU grace period. */
struct rxe_port {
	struct rxe_link link;
	struct rxe_keys keys;
	struct xarray handles;
	u32 next_handle;
	atomic_t qkey_violations;
};

/* Reports that @party's @verb is refused, and returns @err. It works in any context. */
__cold int rxe_refuse_for(struct rxe_party *party, enum rxe_op verb, int err,
			  struct rxe_facts *facts);

/* An address handle. */
struct rxe_handle {
	struct rxe_path path;
	const struct ib_pd *pd;
	struct rcu_head rcu;
};

/* These sleep. The caller opens and closes the link between them. */
void rxe_port_init(struct rxe_port *port);
void rxe_port_destroy(struct rxe_port *port);

/* The largest IB MTU whose packets fit the netdev's. */
enum ib_mtu rxe_port_mtu(const struct rxe_port *port);

/* Any context. -EINVAL unless the source GID is the port's, and of the destination's family. */
int rxe_port_path(struct rxe_port *port, const struct ib_global_route *grh, struct rxe_path *path);

#endif
