/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device's QPs, and the way from a packet to the one that it is for. */
#ifndef RXE_QP_TABLE_H
#define RXE_QP_TABLE_H

#include <linux/hashtable.h>

#include "queue/port.h"

#define RXE_MAX_GROUPS		8192
#define RXE_MAX_GROUP_QPS	56

struct rxe_cq;
struct rxe_qp;
struct rxe_session;
struct rxe_subject;

/* QPs and members are found under RCU. */
struct rxe_qp_table {
	struct rxe_port *port;
	struct rhashtable qps;
	unsigned int short_numbers;	/* how many of them fit 16 bits; qp.c locks it */

	struct mutex groups_lock;
	unsigned int groups;
	DECLARE_HASHTABLE(members, 8);
};

/* What links call with the packets that they receive. A link's owner is its table. */
extern const struct rxe_link_ops rxe_qp_link_ops;

void rxe_qp_table_init(struct rxe_qp_table *table, struct rxe_port *port);
/* It is empty, and its link is closed. */
void rxe_qp_table_destroy(struct rxe_qp_table *table);

/* Multicast. Both sleep. -ENOMEM beyond the limits above; -EINVAL if it is no member. */
int rxe_qp_join(struct rxe_qp *qp, const struct in6_addr *group);
int rxe_qp_leave(struct rxe_qp *qp, const struct in6_addr *group);

/* The user is about to sleep on @cq, so a doorbell should stop waiting for more requests. */
void rxe_qp_table_end_hold(struct rxe_qp_table *table, struct rxe_cq *cq);

/* For struct rxe_lab_ops. They reach the QPs of all devices. */
void rxe_qps_adopt(struct rxe_session *session);
int rxe_qps_visit(struct rxe_session *session, int (*visit)(struct rxe_subject *subject));
void rxe_qps_dismiss(struct rxe_session *session);

#endif
