/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Where kernels differ. probes.c finds out which way this one goes. */
#ifndef RXE_COMPAT_KERNEL_H
#define RXE_COMPAT_KERNEL_H

#include <linux/cleanup.h>
#include <linux/memremap.h>
#include <linux/module.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>
#include <rxe_probes.h>

#ifdef RXE_HAVE_FLUSH
#define rxe_uverbs_knows_flush()	true
#define rxe_cm_knows_flush()		true
#else
/* A module with the FLUSH series exports a marker, which its headers cannot show. */
extern const bool ib_uverbs_knows_flush, ib_cm_knows_flush;

#define rxe_module_exports(module, marker) ({		\
	bool exported;					\
							\
	request_module(module);				\
	exported = symbol_get(marker);			\
	if (exported)					\
		symbol_put(marker);			\
	exported;					\
})
#define rxe_uverbs_knows_flush()	rxe_module_exports("ib_uverbs", ib_uverbs_knows_flush)
#define rxe_cm_knows_flush()		rxe_module_exports("ib_cm", ib_cm_knows_flush)
#endif

#ifdef RXE_HAVE_CREATE_CQ_BUNDLE
#define RXE_CREATE_CQ_DATA		struct uverbs_attr_bundle
#define rxe_create_cq_udata(data)	((data) ? &(data)->driver_udata : NULL)
#else
#define RXE_CREATE_CQ_DATA		struct ib_udata
#define rxe_create_cq_udata(data)	(data)
#endif

#ifdef RXE_HAVE_RESIZE_USER_CQ
#define RXE_RESIZE_CQ			resize_user_cq
#define RXE_RESIZE_CQ_COUNT		unsigned int
#else
#define RXE_RESIZE_CQ			resize_cq
#define RXE_RESIZE_CQ_COUNT		int
#endif

#ifdef RXE_HAVE_DMA_HANDLE
#define RXE_REG_MR_LAST_PARAMETERS	struct ib_dmah *dmah, struct ib_udata *udata
#else
#define RXE_REG_MR_LAST_PARAMETERS	struct ib_udata *udata
#endif

#ifdef RXE_HAVE_CORE_PORT_EVENTS
#define RXE_CORE_REPORTS_PORT_EVENTS	true
#else
#define RXE_CORE_REPORTS_PORT_EVENTS	false
#endif

#ifdef RXE_HAVE_UMEM_GET_VA
#define rxe_umem_get			ib_umem_get_va
#else
#define rxe_umem_get			ib_umem_get
#endif

#ifndef RXE_HAVE_MARK_NAME
static inline void ib_mark_name_assigned_by_user(struct ib_device *ibdev)
{
}
#endif

#ifndef ib_alloc_device_with_net
#define ib_alloc_device_with_net(type, member, net) ((void)(net), ib_alloc_device(type, member))
#endif

#ifdef RXE_HAVE_HRTIMER_SETUP
#define rxe_hrtimer_setup		hrtimer_setup
#else
static inline void rxe_hrtimer_setup(struct hrtimer *timer,
				     enum hrtimer_restart (*function)(struct hrtimer *timer),
				     clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifdef RXE_HAVE_VM_FLAGS_CLEAR
#define rxe_vm_flags_clear		vm_flags_clear
#else
#define rxe_vm_flags_clear(vma, flags)	((vma)->vm_flags &= ~(flags))
#endif

#ifdef RXE_HAVE_PAGE_PGMAP
#define rxe_page_pagemap(page)		page_pgmap(page)
#else
#define rxe_page_pagemap(page)		(compound_head(page)->pgmap)
#endif

#ifdef RXE_HAVE_GET_PAGES_WITHOUT_VMAS
#define rxe_get_remote_page(mm, at, flags, page) get_user_pages_remote(mm, at, 1, flags, page, NULL)
#else
#define rxe_get_remote_page(mm, at, flags, page) \
	get_user_pages_remote(mm, at, 1, flags, page, NULL, NULL)
#endif

#ifdef RXE_HAVE_GET_PAGEMAP_BY_PFN
#define rxe_get_pagemap(pfn)		get_dev_pagemap(pfn)
#else
#define rxe_get_pagemap(pfn)		get_dev_pagemap(pfn, NULL)
#endif

/* Without DC CVAP, arch_wb_cache_pmem() cleans only to the point of coherency. */
#ifdef CONFIG_ARM64
#define rxe_cpu_can_persist()		cpu_have_named_feature(DCPOP)
#else
#define rxe_cpu_can_persist()		true
#endif

#endif
