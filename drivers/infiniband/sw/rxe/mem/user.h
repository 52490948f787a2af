/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Acting as a region's owner. A worker is root, in the root cgroup: its page faults and
 * syncs would use a filesystem's reserve, pass quotas, and be charged to nobody.
 */
#ifndef RXE_MEM_USER_H
#define RXE_MEM_USER_H

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

struct rxe_acting {
	const struct cred *previous_cred;
	struct mem_cgroup *memcg, *previous_memcg;
};

/* With NULL, the worker's disk I/O is its own again. A user's task is not affected. */
static inline void rxe_charge_io_to(struct mem_cgroup *memcg)
{
#if defined(CONFIG_MEMCG) && defined(CONFIG_BLK_CGROUP)
	struct cgroup_subsys_state *io =
		memcg ? cgroup_get_e_css(memcg->css.cgroup, &io_cgrp_subsys) : NULL;

	kthread_associate_blkcg(io);
	if (io)
		css_put(io);
#endif
}

/* Until rxe_stop_acting(), the task has @cred, and the cgroup of @mm pays for memory and I/O. */
static inline struct rxe_acting rxe_act_as(const struct cred *cred, struct mm_struct *mm)
{
	struct rxe_acting acting = { .memcg = get_mem_cgroup_from_mm(mm) };

	acting.previous_cred = override_creds(cred);
	acting.previous_memcg = set_active_memcg(acting.memcg);
	rxe_charge_io_to(acting.memcg);
	return acting;
}

static inline void rxe_stop_acting(struct rxe_acting acting)
{
	rxe_charge_io_to(NULL);
	set_active_memcg(acting.previous_memcg);
	revert_creds(acting.previous_cred);
	mem_cgroup_put(acting.memcg);
}

#endif
