/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The cgroups whose rules apply to a QP's packets: its filters, a class and a priority.
 * The stack finds them through a packet's socket. A QP gets its socket only when it is
 * connected, so it keeps what a socket of its creator would have had until then.
 */
#ifndef RXE_NET_CGROUP_H
#define RXE_NET_CGROUP_H

#include <linux/bpf-cgroup.h>
#include <net/cls_cgroup.h>
#include <net/netprio_cgroup.h>

/* Fills in @data, and takes the references that a socket holds. */
static inline void rxe_cgroup_get(struct sock_cgroup_data *data, struct task_struct *task)
{
	memset(data, 0, sizeof(*data));
#ifdef CONFIG_SOCK_CGROUP_DATA
	guard(rcu)();
	do {
		data->cgroup = task_dfl_cgroup(task);
	} while (!cgroup_tryget(data->cgroup));
	cgroup_bpf_get(data->cgroup);
	sock_cgroup_set_prioidx(data, task_netprioidx(task));
#endif
#ifdef CONFIG_CGROUP_NET_CLASSID
	sock_cgroup_set_classid(data, task_cls_classid(task));
#endif
}

static inline void rxe_cgroup_put(struct sock_cgroup_data *data)
{
#ifdef CONFIG_SOCK_CGROUP_DATA
	cgroup_bpf_put(data->cgroup);
	cgroup_put(data->cgroup);
#endif
}

/* Moves a socket that has not been used yet into the cgroups of @data. */
static inline void rxe_cgroup_adopt(const struct sock_cgroup_data *data, struct sock *sk)
{
#ifdef CONFIG_SOCK_CGROUP_DATA
	cgroup_get(data->cgroup);
	cgroup_bpf_get(data->cgroup);
#endif
	rxe_cgroup_put(&sk->sk_cgrp_data);
	memcpy(&sk->sk_cgrp_data, data, sizeof(*data));
}

static inline bool rxe_cgroup_has_socket(const struct sock_cgroup_data *data, const struct sock *sk)
{
	return !memcmp(&sk->sk_cgrp_data, data, sizeof(*data));
}

static inline bool rxe_cgroup_filters_egress(struct sock *sk)
{
#ifdef CONFIG_CGROUP_BPF
	return cgroup_bpf_enabled(CGROUP_INET_EGRESS) &&
	       cgroup_bpf_sock_enabled(sk, CGROUP_INET_EGRESS);
#else
	return false;
#endif
}

/* False, at no cost, unless some cgroup of this machine has an ingress filter. */
static __always_inline bool rxe_cgroups_filter_ingress(void)
{
	return cgroup_bpf_enabled(CGROUP_INET_INGRESS);
}

/* Whether the ingress filters of @sk's cgroups let a received batch pass. */
static inline bool rxe_cgroup_admits(struct sock *sk, struct sk_buff *skb)
{
	return !BPF_CGROUP_RUN_PROG_INET_INGRESS(sk, skb);
}

#endif
