/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A QP as its two engines see it. */
#ifndef RXE_TRANSPORT_QP_H
#define RXE_TRANSPORT_QP_H

#include "transport/cq.h"
#include "transport/port.h"
#include "transport/requester.h"
#include "transport/responder.h"

/* It outlives the core's ib_qp by an RCU grace period, with its engines stopped. */
struct rxe_qp {
	struct rxe_number number;
	struct ib_qp *ibqp;
	struct rxe_port *port;
	struct rxe_workers *workers;	/* NULL for a kernel consumer */
	u8 service;
	bool is_gsi;
	/* Engines move it to the error state. All else changes while they are stopped. */
	enum ib_qp_state state;

	struct rxe_path path;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u8 mtu_shift;
	unsigned int groups;	/* that it is attached to; under the port's groups_lock */

	struct rxe_requester requester;
	struct rxe_responder responder;
	struct rcu_head rcu;
};

static inline u32 rxe_qp_mtu(const struct rxe_qp *qp)
{
	return BIT(qp->mtu_shift);
}

#define rxe_qp_count(qp, name) rxe_count((qp)->port->link.stats, name)

/* A connected QP hears only its peer. */
static inline bool rxe_qp_accepts(const struct rxe_qp *qp, const struct in6_addr *from,
				  const struct in6_addr *to)
{
	if (qp->service == RXE_UD)
		return !rxe_ip_is_multicast(to);
	return ipv6_addr_equal(from, &qp->path.destination) &&
	       ipv6_addr_equal(to, &qp->path.source);
}

/* Prepares the engines, once the fields above them are set. */
void rxe_qp_init(struct rxe_qp *qp);

/* Between these the caller owns both engines. It may sleep. */
void rxe_qp_stop(struct rxe_qp *qp);
void rxe_qp_start(struct rxe_qp *qp);

/* For a stopped QP. Closing it leaves it stopped for good. */
void rxe_qp_aim(struct rxe_qp *qp);
void rxe_qp_reset(struct rxe_qp *qp);
void rxe_qp_close(struct rxe_qp *qp);

/* For its engines. */
void rxe_qp_fail(struct rxe_qp *qp);
void rxe_qp_report(struct rxe_qp *qp, enum ib_event_type type);

#endif
