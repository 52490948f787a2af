// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The module: its parameters, its link type, and the netdevs that it follows. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <compat/crc32.h>
#include <compat/kernel.h>
#include <linux/if_vlan.h>
#include <rdma/rdma_netlink.h>

#include "cause/record.h"
#include "lab/lab.h"
#include "mem/badblocks.h"
#include "mem/region.h"
#include "net/buffer.h"
#include "params.h"
#include "requester/requester.h"
#include "verbs/device.h"

static char *implementation = "rxe-flush";
bool rxe_batching = true;
bool rxe_disk_flush;
/* Many programs pass max_cqe as a CQ's size, which then takes 64 bytes for each entry. */
unsigned int rxe_max_cqe = U16_MAX;
bool rxe_same_device_path = true;
bool rxe_trust_memmap;

/* The core needs a few hundred entries for QP1's CQ. */
static int set_max_cqe(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, SZ_1K - 1, SZ_1M - 1);
}

static const struct kernel_param_ops max_cqe_ops = { .set = set_max_cqe, .get = param_get_uint };

module_param(implementation, charp, 0444);
MODULE_PARM_DESC(implementation, "Tells this driver from the kernel's own rdma_rxe");
module_param_named(batching, rxe_batching, bool, 0644);
MODULE_PARM_DESC(batching, "Pass packets through the network stack in batches (default: Y)");
module_param_named(disk_flush, rxe_disk_flush, bool, 0644);
MODULE_PARM_DESC(disk_flush, "Accept files and block devices on disks as persistent (default: N)");
module_param_cb(max_cqe, &max_cqe_ops, &rxe_max_cqe, 0644);
MODULE_PARM_DESC(max_cqe, "Entries per CQ on links added later, 1023 to 1048575 (default: 65535)");
module_param_named(same_device_path, rxe_same_device_path, bool, 0644);
MODULE_PARM_DESC(same_device_path, "Skip IP between QPs of one device (default: Y)");
module_param_named(trust_memmap, rxe_trust_memmap, bool, 0644);
MODULE_PARM_DESC(trust_memmap, "Accept RAM reserved with memmap= as persistent (default: N)");

struct crypto_shash *rxe_crc32_transform;

static bool core_knows_flush;
static DEFINE_MUTEX(adding_link);

static int new_link(const char *name, struct net_device *ndev)
{
	struct ib_device *existing;

	if (is_vlan_dev(ndev)) {
		netdev_err(ndev, "rxe: add the link on the real device, whose VLANs it serves\n");
		return -EPERM;
	}
	guard(mutex)(&adding_link);
	existing = ib_device_get_by_netdev(ndev, RDMA_DRIVER_RXE);
	if (!existing)
		return rxe_device_add(name, ndev, core_knows_flush);
	ib_device_put(existing);
	return -EEXIST;
}

static struct rdma_link_ops link_ops = { .type = "rxe", .newlink = new_link };

static int on_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ib_device *ibdev = ib_device_get_by_netdev(netdev_notifier_info_to_dev(info),
							  RDMA_DRIVER_RXE);

	if (!ibdev)
		return NOTIFY_DONE;
	if (event == NETDEV_UNREGISTER)
		ib_unregister_device_queued(ibdev);
	else
		rxe_device_netdev_changed(to_rxe_device(ibdev));
	ib_device_put(ibdev);
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = { .notifier_call = on_netdev_event };

static const struct rxe_lab_ops lab_ops = {
	.adopt = rxe_qps_adopt,
	.visit = rxe_qps_visit,
	.dismiss = rxe_qps_dismiss,
	.limits_changed = rxe_devices_report_limits,
};

static void __init examine_core(void)
{
	core_knows_flush = rxe_uverbs_knows_flush();
	if (!core_knows_flush)
		pr_warn("FLUSH is off: this kernel's ib_uverbs lacks the FLUSH patch series\n");
	else if (!rxe_cm_knows_flush())
		pr_warn("no FLUSH over rdma_cm: this kernel's ib_cm lacks the FLUSH patch series\n");
}

static int __init rxe_init(void)
{
	int err = rxe_crc32_init();

	if (err)
		return err;
	rxe_icrc_init();
	err = rxe_batches_init();
	if (err)
		goto crc;
	err = rxe_bad_blocks_init();
	if (err)
		goto batches;
	err = rxe_engines_init();
	if (err)
		goto bad_blocks;
	err = rxe_links_init(&rxe_qp_link_ops);
	if (err)
		goto engines;
	err = rxe_records_init();
	if (err)
		goto links;
	err = RXE_LAB ? rxe_lab_init(&lab_ops) : 0;
	if (err)
		goto records;
	err = rxe_regions_init();
	if (err)
		goto lab;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		goto regions;
	examine_core();
	rdma_link_register(&link_ops);
	return 0;

regions:
	rxe_regions_exit();
lab:
	if (RXE_LAB)
		rxe_lab_exit();
records:
	rxe_records_exit();
links:
	rxe_links_exit();
engines:
	rxe_engines_exit();
bad_blocks:
	rxe_bad_blocks_exit();
batches:
	rxe_batches_exit();
crc:
	rxe_crc32_exit();
	return err;
}

static void __exit rxe_exit(void)
{
	rdma_link_unregister(&link_ops);
	ib_unregister_driver(RDMA_DRIVER_RXE);
	unregister_netdevice_notifier(&netdev_notifier);
	rxe_regions_exit();
	if (RXE_LAB)
		rxe_lab_exit();
	rxe_records_exit();
	/* QPs are freed by a function of ours. */
	rcu_barrier();
	rxe_links_exit();
	rxe_engines_exit();
	rxe_works_exit();
	rxe_bad_blocks_exit();
	rxe_buffers_exit();
	rxe_batches_exit();
	rxe_crc32_exit();
}

module_init(rxe_init);
module_exit(rxe_exit);

MODULE_DESCRIPTION("Software RoCEv2 with a durable RDMA FLUSH");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_ALIAS_RDMA_LINK("rxe");
MODULE_SOFTDEP("pre: crc32");
