// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/kernel.h>
#include <linux/hashtable.h>
#include <net/inet_ecn.h>

#include "net/hop.h"

/* The limits of a hop's budget, in bytes of skb truesize. */
#define MIN_BUDGET	SZ_8K
#define FIRST_BUDGET	SZ_128K
#define MAX_BUDGET	SZ_1M

/*
 * A full hop should drain by half in between QUICK_NS and SLOW_NS, since CoDel drops packets beyond
 * 5 ms of standing queue. The budget doubles or halves to keep that so. A hop that drains nothing
 * for STUCK_NS is stuck.
 */
#define QUICK_NS	(1500 * NSEC_PER_USEC)
#define SLOW_NS		(4 * NSEC_PER_MSEC)
#define STUCK_NS	(200 * NSEC_PER_MSEC)

static DEFINE_HASHTABLE(hops, 8);
static DEFINE_MUTEX(hops_lock);

static void watch_for_progress(struct rxe_hop *hop)
{
	hop->queued_at_check = sk_wmem_alloc_get(hop->sk);
	hrtimer_start(&hop->timer, STUCK_NS, HRTIMER_MODE_REL_SOFT);
}

/*
 * Whether another turn may begin. If not, a timer or the socket's wake-up calls call_next() later.
 */
static bool has_room(struct rxe_hop *hop)
{
	if (!hop->full_since && sk_wmem_alloc_get(hop->sk) >= hop->sk->sk_sndbuf) {
		hop->full_since = ktime_get_ns();
		watch_for_progress(hop);
		add_wait_queue(sk_sleep(hop->sk), &hop->on_room);
		/* Pairs with the barrier that the socket has before it looks for waiters. */
		smp_mb();
		if (sock_writeable(hop->sk))
			tasklet_schedule(&hop->tasklet);
	}
	if (hop->full_since)
		return hop->stuck;
	if (!hop->pace.rate || ktime_get_ns() >= hop->pace.next)
		return true;
	hrtimer_start(&hop->timer, hop->pace.next, HRTIMER_MODE_ABS_SOFT);
	return false;
}

/* The more senders wait, the shorter the turns, so that each sends well within its ACK time-out. */
static int turn_length(const struct rxe_hop *hop)
{
	u32 bytes = min_not_zero((u32)hop->sk->sk_sndbuf, hop->pace.rate);

	return max(bytes / max(hop->tickets / 4, 2u), 1u);
}

static void call_next(struct rxe_hop *hop)
{
	struct rxe_ticket *next = list_first_entry_or_null(&hop->line, struct rxe_ticket, node);

	lockdep_assert_held(&hop->lock);

	if (!next || hop->turn_is_out || !has_room(hop))
		return;
	hop->turn_is_out = true;
	next->turn = turn_length(hop);
	WRITE_ONCE(next->has_turn, true);
	list_del_init(&next->node);
	next->wake(next);
}

static void return_turn(struct rxe_hop *hop, struct rxe_ticket *ticket)
{
	if (!ticket->has_turn)
		return;
	WRITE_ONCE(ticket->has_turn, false);
	WRITE_ONCE(hop->tickets, hop->tickets - 1);
	hop->turn_is_out = false;
}

u32 rxe_hop_queue_up(struct rxe_ticket *ticket)
{
	struct rxe_hop *hop = ticket->hop;

	guard(spinlock)(&hop->lock);
	if (ticket->turn <= 0)
		return_turn(hop, ticket);
	if (!rxe_hop_holds_back(ticket)) {
		list_add_tail(&ticket->node, &hop->line);
		WRITE_ONCE(hop->tickets, hop->tickets + 1);
		call_next(hop);
	}
	return ticket->has_turn ? ticket->turn : 0;
}

void rxe_hop_end_turn(struct rxe_ticket *ticket)
{
	guard(spinlock)(&ticket->hop->lock);
	return_turn(ticket->hop, ticket);
	call_next(ticket->hop);
}

void rxe_hop_leave(struct rxe_ticket *ticket)
{
	struct rxe_hop *hop = ticket->hop;

	if (!hop)
		return;
	spin_lock_bh(&hop->lock);
	if (ticket->has_turn)
		tasklet_schedule(&hop->tasklet);
	return_turn(hop, ticket);
	WRITE_ONCE(hop->tickets, hop->tickets - !list_empty(&ticket->node));
	list_del_init(&ticket->node);
	spin_unlock_bh(&hop->lock);
}

void rxe_hop_meter(struct rxe_ticket *ticket, u32 bytes)
{
	struct rxe_hop *hop = ticket->hop;

	guard(spinlock)(&hop->lock);
	ticket->turn -= ticket->has_turn ? bytes : 0;
	if (hop->uses_ecn)
		rxe_pace_sent(&hop->pace, bytes, ktime_get_ns());
}

bool rxe_hop_slow_down(struct rxe_hop *hop)
{
	guard(spinlock)(&hop->lock);
	if (hop->uses_ecn)
		rxe_pace_slow_down(&hop->pace, ktime_get_ns());
	return hop->uses_ecn;
}

static void end_fullness(struct rxe_hop *hop)
{
	u64 took = ktime_get_ns() - hop->full_since;
	int budget = hop->sk->sk_sndbuf;

	if (took < QUICK_NS || took > SLOW_NS)
		budget = clamp(took < QUICK_NS ? budget * 2 : budget / 2, MIN_BUDGET, MAX_BUDGET);
	WRITE_ONCE(hop->sk->sk_sndbuf, budget);
	WRITE_ONCE(hop->stuck, false);
	hop->full_since = 0;
	remove_wait_queue(sk_sleep(hop->sk), &hop->on_room);
}

static void review_hop(struct rxe_hop *hop, bool time_is_up)
{
	spin_lock(&hop->lock);
	if (hop->full_since && sock_writeable(hop->sk))
		end_fullness(hop);
	else if (hop->full_since && time_is_up && sk_wmem_alloc_get(hop->sk) < hop->queued_at_check)
		watch_for_progress(hop);
	else if (hop->full_since && time_is_up && !hrtimer_is_queued(&hop->timer))
		WRITE_ONCE(hop->stuck, true);
	call_next(hop);
	spin_unlock(&hop->lock);
	rxe_link_ops->run();
}

static enum hrtimer_restart on_hop_timer(struct hrtimer *timer)
{
	review_hop(container_of(timer, struct rxe_hop, timer), true);
	return HRTIMER_NORESTART;
}

static void on_hop_tasklet(struct tasklet_struct *tasklet)
{
	review_hop(container_of(tasklet, struct rxe_hop, tasklet), false);
}

/* The socket's wake-up, once half the budget is free. It runs wherever an skb is freed. */
static int on_socket_room(wait_queue_entry_t *entry, unsigned int mode, int flags, void *key)
{
	tasklet_schedule(&container_of(entry, struct rxe_hop, on_room)->tasklet);
	return 0;
}

static struct rxe_hop *create_hop(const struct rxe_link *link, const struct rxe_path *path,
				  const struct sock_cgroup_data *cgroup)
{
	/* Datagrams may be of either version, and only an IPv6 socket can own both. */
	int family = ipv6_mod_enabled() && !ipv6_addr_v4mapped(&path->destination) ? AF_INET6 :
										     AF_INET;
	struct rxe_hop *hop = kzalloc(sizeof(*hop), GFP_KERNEL_ACCOUNT);

	/* An skb may keep the socket beyond the life of the link's namespace. */
	if (!hop || sock_create_kern(&init_net, family, SOCK_DGRAM, IPPROTO_UDP, &hop->socket)) {
		kfree(hop);
		return NULL;
	}
	hop->link = link;
	hop->path = *path;
	hop->sk = hop->socket->sk;
	hop->sk->sk_sndbuf = FIRST_BUDGET;
	/* As on any bound UDP socket, this lets sock_wfree() take its short way. */
	sock_set_flag(hop->sk, SOCK_RCU_FREE);
	rxe_cgroup_adopt(cgroup, hop->sk);
	hop->uses_ecn = !INET_ECN_is_not_ect(path->traffic_class);
	hop->for_datagrams = !path->ifindex;
	spin_lock_init(&hop->lock);
	INIT_LIST_HEAD(&hop->line);
	rxe_hrtimer_setup(&hop->timer, on_hop_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_SOFT);
	tasklet_setup(&hop->tasklet, on_hop_tasklet);
	init_waitqueue_func_entry(&hop->on_room, on_socket_room);
	hash_add(hops, &hop->node, ipv6_addr_hash(&path->destination));
	return hop;
}

struct rxe_hop *rxe_hop_get(const struct rxe_link *link, const struct rxe_path *path,
			    const struct sock_cgroup_data *cgroup)
{
	struct rxe_path key = {};
	struct rxe_hop *hop;

	if (path) {
		key.destination = path->destination;
		key.ifindex = path->ifindex;
		key.traffic_class = path->traffic_class;
	}
	guard(mutex)(&hops_lock);
	hash_for_each_possible(hops, hop, node, ipv6_addr_hash(&key.destination))
		if (hop->link == link && !memcmp(&hop->path, &key, sizeof(key)) &&
		    rxe_cgroup_has_socket(cgroup, hop->sk))
			break;
	hop = hop ?: create_hop(link, &key, cgroup);
	if (hop)
		hop->users++;
	return hop;
}

void rxe_hop_put(struct rxe_hop *hop)
{
	scoped_guard(mutex, &hops_lock) {
		if (!hop || --hop->users)
			return;
		hash_del(&hop->node);
	}
	/* No sender is left, so nothing can restart the timer or the tasklet after this. */
	spin_lock_bh(&hop->lock);
	if (hop->full_since)
		end_fullness(hop);
	spin_unlock_bh(&hop->lock);
	hrtimer_cancel(&hop->timer);
	tasklet_kill(&hop->tasklet);
	sock_release(hop->socket);
	kfree(hop);
}
