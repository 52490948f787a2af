// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Registering a device, and the verbs that describe it and its port. */
#include <compat/kernel.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/iopoll.h>
#include <linux/sched/task.h>
#include <linux/wait_bit.h>
#include <net/addrconf.h>
#include <rdma/ib_mad.h>

#include "mem/key.h"
#include "params.h"
#include "queue/send.h"
#include "verbs/refuse.h"
#include "wire/headers.h"

#define ABI_VERSION	2
#define NO_VENDOR	0xffffff
/* 4.096 us * 2^15, about 134 ms: a response can wait for a scheduler. */
#define ACK_DELAY	15
#define NAME_WAIT_SECONDS 5

#define CAPABILITIES								\
	(IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |			\
	 IB_DEVICE_UD_AV_PORT_ENFORCE | IB_DEVICE_PORT_ACTIVE_EVENT |		\
	 IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |			\
	 IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_WINDOW |				\
	 IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_MEM_WINDOW_TYPE_2B |		\
	 RDMA_DEVICE_ATOMIC_WRITE)

static void describe_paging(struct ib_device_attr *attr, bool offers_flush)
{
	u32 messages = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV;

	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	attr->odp_caps.general_caps = IB_ODP_SUPPORT;
	attr->odp_caps.per_transport_caps.ud_odp_caps = messages;
	attr->odp_caps.per_transport_caps.uc_odp_caps = messages | IB_ODP_SUPPORT_WRITE;
	attr->odp_caps.per_transport_caps.rc_odp_caps =
		messages | IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ | IB_ODP_SUPPORT_ATOMIC |
		RDMA_ODP_SUPPORT_ATOMIC_WRITE | (offers_flush ? RDMA_ODP_SUPPORT_FLUSH : 0);
}

void rxe_describe_limits(struct ib_device_attr *attr)
{
	struct rxe_limits limits = rxe_limits_within(RXE_LAB ? rxe_lab_reported_limits() :
							       (struct rxe_limits){});

	attr->max_qp_wr = limits.wr;
	attr->max_srq_wr = limits.wr;
	attr->max_send_sge = limits.sge;
	attr->max_recv_sge = limits.sge;
	attr->max_sge_rd = limits.sge;
	attr->max_srq_sge = min_t(u32, limits.sge, RXE_MAX_SRQ_SGE);
	attr->max_qp_rd_atom = limits.rd_atomic;
	attr->max_qp_init_rd_atom = limits.rd_atomic;
}

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	bool offers_flush = to_rxe_device(ibdev)->offers_flush;

	*attr = (struct ib_device_attr){
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = NO_VENDOR,
		.device_cap_flags = CAPABILITIES,
		.kernel_cap_flags = IBK_ALLOW_USER_UNREG,
		.max_mr_size = U64_MAX,
		.page_size_cap = (u32)PAGE_MASK,
		.max_pd = RXE_MAX_OBJECTS,
		.max_ah = RXE_MAX_OBJECTS,
		.max_cq = RXE_MAX_OBJECTS,
		.max_srq = RXE_MAX_OBJECTS,
		.max_qp = RXE_MAX_OBJECTS,
		.max_mr = RXE_MAX_OBJECTS,
		.max_mw = RXE_MAX_OBJECTS,
		.max_cqe = to_rxe_device(ibdev)->max_cqe,
		.max_res_rd_atom = RXE_MAX_CREDITS * RXE_MAX_OBJECTS,
		.atomic_cap = IB_ATOMIC_HCA,
		.max_mcast_grp = RXE_MAX_GROUPS,
		.max_mcast_qp_attach = RXE_MAX_GROUP_QPS,
		.max_total_mcast_qp_attach = RXE_MAX_GROUPS * RXE_MAX_GROUP_QPS,
		.max_fast_reg_page_list_len = RXE_MAX_FAST_PAGES,
		.max_pkeys = 1,
		.local_ca_ack_delay = ACK_DELAY,
	};
	rxe_describe_limits(attr);
	if (offers_flush)
		attr->device_cap_flags |= RDMA_DEVICE_FLUSH_GLOBAL | RDMA_DEVICE_FLUSH_PERSISTENT;
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING))
		describe_paging(attr, offers_flush);
	return 0;
}

static int modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *attr)
{
	if (mask & ~IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	memcpy(ibdev->node_desc, attr->node_desc, sizeof(ibdev->node_desc));
	return 0;
}

static bool is_active(const struct net_device *ndev)
{
	return netif_running(ndev) && netif_carrier_ok(ndev);
}

static int query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr)
{
	struct rxe_device *dev = to_rxe_device(ibdev);
	struct net_device *ndev = dev->port.link.ndev;

	*attr = (struct ib_port_attr){
		.state = IB_PORT_DOWN,
		.phys_state = netif_running(ndev) ? IB_PORT_PHYS_STATE_POLLING :
						    IB_PORT_PHYS_STATE_DISABLED,
		.max_mtu = IB_MTU_4096,
		.active_mtu = rxe_port_mtu(&dev->port),
		.phys_mtu = READ_ONCE(ndev->mtu),
		.gid_tbl_len = RXE_GID_TABLE_SIZE,
		.pkey_tbl_len = 1,
		.port_cap_flags = READ_ONCE(dev->port_capabilities),
		.max_msg_sz = RXE_MAX_MESSAGE,
		.bad_pkey_cntr = rxe_counter_read(dev->port.link.stats, RXE_COUNTER_bad_pkey),
		.qkey_viol_cntr = atomic_read(&dev->port.qkey_violations),
		.max_vl_num = 1,
		.active_speed = IB_SPEED_SDR,
		.active_width = IB_WIDTH_1X,
	};
	if (is_active(ndev) && !(rxe_lab_is_on() && rxe_lab_port_is_down(ibdev))) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	}
	/* The core logs a line each time it asks a netdev that cannot tell. */
	if (ndev->ethtool_ops->get_link_ksettings)
		ib_get_eth_speed(ibdev, port_num, &attr->active_speed, &attr->active_width);
	return 0;
}

static int modify_port(struct ib_device *ibdev, u32 port_num, int mask, struct ib_port_modify *attr)
{
	struct rxe_device *dev = to_rxe_device(ibdev);

	if (mask & ~IB_PORT_RESET_QKEY_CNTR)
		return -EOPNOTSUPP;
	if (mask)
		atomic_set(&dev->port.qkey_violations, 0);
	guard(mutex)(&dev->lock);
	WRITE_ONCE(dev->port_capabilities,
		   (dev->port_capabilities | attr->set_port_cap_mask) & ~attr->clr_port_cap_mask);
	return 0;
}

void rxe_device_netdev_changed(struct rxe_device *dev)
{
	bool active = is_active(dev->port.link.ndev);
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = 1,
		.event = active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	if (active == dev->active)
		return;
	dev->active = active;
	if (!active)
		rxe_count(dev->port.link.stats, link_downed);
	if (!RXE_CORE_REPORTS_PORT_EVENTS)
		ib_dispatch_event(&event);
}

static int get_port_immutable(struct ib_device *ibdev, u32 port_num,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->pkey_tbl_len = 1;
	immutable->gid_tbl_len = RXE_GID_TABLE_SIZE;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ibdev, u32 port_num)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey)
{
	*pkey = RXE_DEFAULT_PKEY;
	return index ? -EINVAL : 0;
}

static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_link_address *address =
		rxe_link_add_address(&rxe_port_of(attr->device)->link, (const void *)&attr->gid,
				     rcu_dereference_protected(attr->ndev, true));

	*context = IS_ERR(address) ? NULL : address;
	return PTR_ERR_OR_ZERO(address);
}

static int del_gid(const struct ib_gid_attr *attr, void **context)
{
	rxe_link_remove_address(*context);
	*context = NULL;
	return 0;
}

static int alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	int err = rxe_check_orders(RXE_CALL(context->device, open_device, true));

	/*
	 * After a failure, the core of 6.1 and 6.12 frees the context but keeps its reference to
	 * the caller's task. That of 7.3 drops the reference itself, unless it is NULL.
	 */
	if (err && context->res.task) {
		put_task_struct(context->res.task);
		context->res.task = NULL;
	}
	return err;
}

/* Also for disassociation: a mapped ring is ordinary pages, and needs no driver. */
static void release_ucontext(struct ib_ucontext *context)
{
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return rxe_admit(RXE_CALL(pd->device, alloc_pd, udata), RXE_OBJECT_PD);
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	atomic_t *pds = &to_rxe_device(pd->device)->objects[RXE_OBJECT_PD];

	rxe_dismiss(pd->device, RXE_OBJECT_PD);
	/* Pairs with the barrier in await_last_pd()'s wait. */
	smp_mb();
	wake_up_var(pds);
	return 0;
}

/*
 * A consumer should free its objects before its remove() returns, but RDS leaves its
 * PD to a worker. The core would warn and free the device, and the worker would then
 * call into a driver that is gone.
 */
static void await_last_pd(struct ib_device *ibdev)
{
	atomic_t *pds = &to_rxe_device(ibdev)->objects[RXE_OBJECT_PD];

	while (!wait_var_event_timeout(pds, !atomic_read(pds), 10 * HZ))
		ibdev_warn(ibdev, "waiting for a kernel consumer, such as RDS, to free its PD\n");
	/* The worker may have yet to leave this module, and to take the PD off the core's list. */
	synchronize_rcu_tasks();
}

static void dealloc_driver(struct ib_device *ibdev)
{
	/* First, so that the netdev and its namespace wait for nobody. */
	rxe_link_close(&rxe_port_of(ibdev)->link);
	await_last_pd(ibdev);
	if (RXE_LAB)
		rxe_device_leave_lab(to_rxe_device(ibdev));
	rxe_port_destroy(rxe_port_of(ibdev));
	rxe_qp_table_destroy(&to_rxe_device(ibdev)->qps);
}

static struct rxe_device *from_sysfs(struct device *device)
{
	return rdma_device_to_drv_device(device, struct rxe_device, ibdev);
}

static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", from_sysfs(device)->port.link.ndev->name);
}

static ssize_t persistent_refusal_show(struct device *device, struct device_attribute *attr,
				       char *buf)
{
	struct rxe_device *dev = from_sysfs(device);

	guard(mutex)(&dev->lock);
	if (!dev->refusal)
		return 0;
	return sysfs_emit(buf, "page %llu of the region is %s\n", dev->refused_page,
			  rxe_refusal_text(dev->refusal));
}

/* Any other thread reads 0, so that no program acts on the verdict on somebody else's memory. */
static ssize_t persistent_refusal_code_show(struct device *device, struct device_attribute *attr,
					    char *buf)
{
	struct rxe_device *dev = from_sysfs(device);

	guard(mutex)(&dev->lock);
	return sysfs_emit(buf, "%u\n", dev->refused_thread == current->pid ? dev->refusal : 0);
}

static ssize_t retry_backoff_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", RXE_MAX_BACK_OFF);
}

static DEVICE_ATTR_RO(parent);
static DEVICE_ATTR_RO(retry_backoff);
static DEVICE_ATTR_RO(persistent_refusal);
static DEVICE_ATTR_RO(persistent_refusal_code);

static struct attribute *attributes[] = {
	&dev_attr_parent.attr,
	&dev_attr_retry_backoff.attr,
	&dev_attr_persistent_refusal.attr,
	&dev_attr_persistent_refusal_code.attr,
	NULL
};

static const struct attribute_group attribute_group = { .attrs = attributes };

struct context {
	struct ib_ucontext ibcontext;
};

struct domain {
	struct ib_pd ibpd;
};

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_RXE,
	.uverbs_abi_ver = ABI_VERSION,
	.device_group = &attribute_group,
	.dealloc_driver = dealloc_driver,

	.query_device = query_device,
	.modify_device = modify_device,
	.query_port = query_port,
	.modify_port = modify_port,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.query_pkey = query_pkey,
	.add_gid = add_gid,
	.del_gid = del_gid,

	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = release_ucontext,
	.disassociate_ucontext = release_ucontext,
	.alloc_pd = alloc_pd,
	.dealloc_pd = dealloc_pd,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ibcontext),
	INIT_RDMA_OBJ_SIZE(ib_pd, domain, ibpd),
};

static void describe_device(struct ib_device *ibdev, struct net_device *ndev)
{
	static const struct ib_device_ops *const all_ops[] = {
		&device_ops, &rxe_ah_ops, &rxe_counter_ops, &rxe_cq_ops, &rxe_mr_ops,
		&rxe_post_ops, &rxe_qp_ops, &rxe_ring_ops, &rxe_srq_ops,
	};
	u8 mac[ETH_ALEN];

	if (ndev->addr_len == ETH_ALEN && is_valid_ether_addr(ndev->dev_addr))
		ether_addr_copy(mac, ndev->dev_addr);
	else
		eth_random_addr(mac);
	addrconf_addr_eui48((u8 *)&ibdev->node_guid, (const char *)mac);
	strscpy(ibdev->node_desc, "rxe", sizeof(ibdev->node_desc));
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	for (int i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ibdev, all_ops[i]);
	ib_mark_name_assigned_by_user(ibdev);
}

/* Until the device was registered, it heard none of its netdev's events. */
static void catch_up(struct net_device *ndev, struct net *net)
{
	struct ib_device *ibdev = ib_device_get_by_netdev(ndev, RDMA_DRIVER_RXE);

	if (!ibdev)
		return;
	rtnl_lock();
	if (ndev->reg_state != NETREG_REGISTERED || !net_eq(dev_net(ndev), net))
		ib_unregister_device_queued(ibdev);
	else
		rxe_device_netdev_changed(to_rxe_device(ibdev));
	rtnl_unlock();
	ib_device_put(ibdev);
}

/* The core keeps the name of a device that has vanished until its driver is done with it. */
static int register_as(struct ib_device *ibdev, const char *name)
{
	int err;

	/* Without a DMA device, the DMA addresses of kernel consumers are virtual ones. */
	read_poll_timeout(ib_register_device, err, err != -ENFILE, 20 * USEC_PER_MSEC,
			  NAME_WAIT_SECONDS * USEC_PER_SEC, false, ibdev, name, NULL);
	return err;
}

int rxe_device_add(const char *name, struct net_device *ndev, bool offers_flush)
{
	struct net *net = dev_net(ndev);
	struct rxe_device *dev = ib_alloc_device_with_net(rxe_device, ibdev, net);
	int err;

	if (!dev)
		return -ENOMEM;
	mutex_init(&dev->lock);
	rxe_port_init(&dev->port);
	if (RXE_LAB)
		rxe_device_enter_lab(dev);
	rxe_qp_table_init(&dev->qps, &dev->port);
	dev->max_cqe = READ_ONCE(rxe_max_cqe);
	dev->offers_flush = offers_flush;
	dev->active = is_active(ndev);
	dev->port_capabilities = IB_PORT_CM_SUP;
	describe_device(&dev->ibdev, ndev);

	err = rxe_link_open(&dev->port.link, ndev, dev->ibdev.name) ?:
	      ib_device_set_netdev(&dev->ibdev, ndev, 1) ?: register_as(&dev->ibdev, name);
	if (err)
		ib_dealloc_device(&dev->ibdev);
	else
		catch_up(ndev, net);
	return err;
}
