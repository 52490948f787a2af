// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Kbuild compiles each section to learn what the kernel has. None is linked. */
#include <compat/needs.h>
#include <linux/blkdev.h>
#include <linux/crc32.h>
#include <linux/memremap.h>
#include <linux/shmem_fs.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

static inline void probe(const struct ib_device_ops *ops)
{
#ifdef PROBE_FLUSH
	(void)IB_ACCESS_FLUSH_PERSISTENT;
#endif
#ifdef PROBE_CREATE_CQ_BUNDLE
	ops->create_cq(NULL, NULL, (struct uverbs_attr_bundle *)NULL);
#endif
#ifdef PROBE_RESIZE_USER_CQ
	(void)ops->resize_user_cq;
#endif
#ifdef PROBE_DMA_HANDLE
	ops->reg_user_mr(NULL, 0, 0, 0, 0, NULL, NULL);
#endif
#ifdef PROBE_CORE_PORT_EVENTS
	(void)ops->report_port_event;
#endif
#ifdef PROBE_UMEM_GET_VA
	(void)ib_umem_get_va;
#endif
#ifdef PROBE_MARK_NAME
	(void)ib_mark_name_assigned_by_user;
#endif
#ifdef PROBE_GRO_SHORTCUT
	(void)udp_tunnel_update_gro_lookup;
#endif
#ifdef PROBE_PAGE_PGMAP
	(void)page_pgmap;
#endif
#ifdef PROBE_GET_PAGEMAP_BY_PFN
	get_dev_pagemap(0);
#endif
#ifdef PROBE_GET_PAGES_WITHOUT_VMAS
	get_user_pages_remote(NULL, 0, 0, 0, NULL, NULL);
#endif
#ifdef PROBE_VM_FLAGS_CLEAR
	(void)vm_flags_clear;
#endif
#ifdef PROBE_HRTIMER_SETUP
	(void)hrtimer_setup;
#endif
#ifdef PROBE_BDEV_FILE
	(void)bdev_file_open_by_dev;
#endif
#ifdef PROBE_BDEV_HANDLE
	(void)bdev_open_by_dev;
#endif
#ifdef PROBE_SHMEM_VMA_FLAGS
	shmem_file_setup(NULL, 0, mk_vma_flags(VMA_NORESERVE_BIT));
#endif
#ifdef PROBE_FAST_CRC32_LIBRARY
	(void)crc32_optimizations;
#endif
}
