/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* A device, its limits, and the verbs that each file of this layer adds to it. */
#ifndef RXE_VERBS_DEVICE_H
#define RXE_VERBS_DEVICE_H

#include <rdma/ib_verbs.h>
#include <rdma/rxe_refusal.h>

#include "qp/table.h"

#define RXE_MAX_WR		BIT(20)
/* The most that fit a slot of 512 bytes. Programs pass this maximum for large SRQs. */
#define RXE_MAX_SRQ_SGE		29
#define RXE_MAX_CREDITS		128
#define RXE_MAX_FAST_PAGES	512
#define RXE_GID_TABLE_SIZE	1024

/* Of each kind. It keeps the tables of 24-bit numbers sparse. */
#define RXE_MAX_OBJECTS		BIT(20)

enum rxe_object {
	RXE_OBJECT_PD,
	RXE_OBJECT_AH,
	RXE_OBJECT_CQ,
	RXE_OBJECT_SRQ,
	RXE_OBJECT_QP,
	RXE_OBJECT_MR,
	RXE_OBJECT_MW,
	RXE_NUM_OBJECTS
};

struct rxe_device {
	struct ib_device ibdev;
	struct list_head node;
	struct rxe_port port;
	struct rxe_qp_table qps;
	atomic_t objects[RXE_NUM_OBJECTS];
	unsigned int max_cqe;	/* the core keeps a copy, so it never changes */
	bool offers_flush;
	bool active;		/* as last reported; under the RTNL */

	struct mutex lock;	/* guards the rest */
	u32 port_capabilities;
	/* The latest persistent registration that was refused. */
	enum rxe_refusal refusal;
	u64 refused_page;
	pid_t refused_thread;
};

static inline struct rxe_device *to_rxe_device(struct ib_device *ibdev)
{
	return container_of(ibdev, struct rxe_device, ibdev);
}

static inline struct rxe_port *rxe_port_of(struct ib_device *ibdev)
{
	return &to_rxe_device(ibdev)->port;
}

static inline void rxe_dismiss(struct ib_device *ibdev, enum rxe_object kind)
{
	atomic_dec(&to_rxe_device(ibdev)->objects[kind]);
}

/* Sleeps. Registers a device on @ndev, or returns the core's or the link's error. */
int rxe_device_add(const char *name, struct net_device *ndev, bool offers_flush);
/* Under the RTNL: reports a change of the port's state, if there is one. */
void rxe_device_netdev_changed(struct rxe_device *dev);

/* The device's own limits, where @lower has none that is lower. */
struct rxe_limits rxe_limits_within(struct rxe_limits lower);
/* Fills in those attributes that rxe-lab can lower. */
void rxe_describe_limits(struct ib_device_attr *attr);

/* lab.c. These sleep. The last is for struct rxe_lab_ops. */
void rxe_device_enter_lab(struct rxe_device *dev);
void rxe_device_leave_lab(struct rxe_device *dev);
void rxe_devices_report_limits(void);

extern const struct ib_device_ops rxe_ah_ops, rxe_counter_ops, rxe_cq_ops, rxe_mr_ops,
	rxe_post_ops, rxe_qp_ops, rxe_ring_ops, rxe_srq_ops;

#endif
