// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/udp.h>
#include <net/busy_poll.h>
#include <net/ipv6.h>
#include <net/udp.h>

#include "net/cgroup.h"
#include "net/socket.h"
#include "wire/headers.h"

#define RECEIVE_BUFFER	SZ_16M
/* The stack looks through a port's sockets for the CPU's own. Beyond this many, CPUs share. */
#define MAX_RECEIVERS	64u

struct receiver {
	/* Keeps packets in order from the sockets to the engines' inboxes. */
	spinlock_t lock;
	const struct rxe_socket_ops *ops;
	struct socket *v4, *v6;
} ____cacheline_aligned;

struct rxe_sockets {
	unsigned int count;
	struct receiver receivers[];
};

static bool has_data(struct sock *sk)
{
	return !skb_queue_empty_lockless(&sk->sk_receive_queue) ||
	       !skb_queue_empty_lockless(&udp_sk(sk)->reader_queue);
}

/* The sockets use sk_data_ready, not encap_rcv, which would get each batch already segmented. */
static void on_socket_data(struct sock *sk)
{
	struct receiver *receiver = sk->sk_user_data;
	bool more = !skb_queue_empty_lockless(this_cpu_ptr(&softnet_data.process_queue));

	/* UDP calls this under RCU. */
	spin_lock(&receiver->lock);
	while (has_data(sk)) {
		int offset = 0, err;
		struct sk_buff *skb = __skb_recv_udp(sk, MSG_DONTWAIT, &offset, &err);

		if (!skb)
			break;
		/*
		 * We cannot see what else a NIC's poll holds, so assume that more follows bulk
		 * data.
		 */
		more |= skb->len >= SZ_1K && skb_napi_id(skb) >= MIN_NAPI_ID;
		/* UDP has used this field as scratch space (dev_scratch). */
		skb->dev = NULL;
		receiver->ops->receive(sock_net(sk), skb);
	}
	spin_unlock(&receiver->lock);
	receiver->ops->received(more);
}

static int bind_socket(struct socket *sock)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(RXE_UDP_PORT) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(RXE_UDP_PORT) };

	if (sock->sk->sk_family == AF_INET)
		return kernel_bind(sock, (void *)&v4, sizeof(v4));
	/* A RoCE packet's UDP checksum may be 0, over IPv6 too. */
	udp_set_no_check6_rx(sock->sk, true);
	return ip6_sock_set_v6only(sock->sk) ?: kernel_bind(sock, (void *)&v6, sizeof(v6));
}

static int set_option(struct socket *sock, int level, int name, int value)
{
	return sock->ops->setsockopt(sock, level, name, KERNEL_SOCKPTR(&value), sizeof(value));
}

/* A multicast packet is copied to every socket that accepts it, so only one socket does. */
static int set_multicast(struct socket *sock, bool on)
{
	if (sock->sk->sk_family == AF_INET)
		return set_option(sock, SOL_IP, IP_MULTICAST_ALL, on);
	return set_option(sock, SOL_IPV6, IPV6_MULTICAST_ALL, on);
}

/* The socket receives for everybody, so the filter of whoever adds the link must not apply. */
static void move_to_root_cgroups(struct sock *sk)
{
	struct sock_cgroup_data root;

	rxe_cgroup_get(&root, &init_task);
	rxe_cgroup_adopt(&root, sk);
	rxe_cgroup_put(&root);
}

/* @cpu is -1 for a socket that is alone on the port. */
static int open_socket(struct net *net, int family, int cpu, bool is_first,
		       struct receiver *receiver)
{
	struct socket **sock = family == AF_INET ? &receiver->v4 : &receiver->v6;
	int err = sock_create_kern(net, family, SOCK_DGRAM, IPPROTO_UDP, sock);

	if (err)
		return err;
	move_to_root_cgroups((*sock)->sk);
	sock_set_rcvbuf((*sock)->sk, RECEIVE_BUFFER);
	(*sock)->sk->sk_user_data = receiver;
	(*sock)->sk->sk_data_ready = on_socket_data;
	if (cpu >= 0) {
		sock_set_reuseport((*sock)->sk);
		/* Only sockets of one UID may share a port, and no process can have this UID. */
		SOCK_INODE(*sock)->i_uid = INVALID_UID;
		(*sock)->sk->sk_uid = INVALID_UID;
		/* Set this before binding: the reuseport group reads it as the socket joins. */
		(*sock)->sk->sk_incoming_cpu = cpu;
	}
	err = set_option(*sock, SOL_UDP, UDP_GRO, 1) ?: set_multicast(*sock, is_first) ?:
	      bind_socket(*sock);
	/* GRO asks a socket only whether it takes batches, so any of the port's will do. */
	if (!err && is_first)
		rxe_set_gro_shortcut((*sock)->sk, true);
	return err;
}

static void close_socket(struct socket *sock)
{
	if (!sock)
		return;
	rxe_set_gro_shortcut(sock->sk, false);
	sock_release(sock);
}

struct rxe_sockets *rxe_sockets_open(struct net *net, const struct rxe_socket_ops *ops)
{
	unsigned int count = min(num_online_cpus(), MAX_RECEIVERS);
	struct rxe_sockets *sockets = kzalloc(struct_size(sockets, receivers, count), GFP_KERNEL);
	int err = 0;

	if (!sockets)
		return ERR_PTR(-ENOMEM);
	sockets->count = count;
	for (unsigned int i = 0; i < count && !err; i++) {
		struct receiver *receiver = &sockets->receivers[i];
		int cpu = count > 1 ? cpumask_nth(i, cpu_online_mask) : -1;

		spin_lock_init(&receiver->lock);
		receiver->ops = ops;
		err = open_socket(net, AF_INET, cpu, !i, receiver);
		if (!err && ipv6_mod_enabled())
			err = open_socket(net, AF_INET6, cpu, !i, receiver);
	}
	if (!err)
		return sockets;
	rxe_sockets_close(sockets);
	return ERR_PTR(err);
}

void rxe_sockets_close(struct rxe_sockets *sockets)
{
	for (unsigned int i = 0; i < sockets->count; i++) {
		close_socket(sockets->receivers[i].v4);
		close_socket(sockets->receivers[i].v6);
	}
	synchronize_net();
	kfree(sockets);
}
