// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* What a sender knows about packets that have not arrived. */
#include "lab/subject.h"
#include "net/sender.h"

static u16 cause_of(int error)
{
	switch (error) {
	case -ENETUNREACH:
		return RXE_CAUSE_no_route;
	case -EPERM:
		return RXE_CAUSE_firewall;
	case -EMSGSIZE:
		return RXE_CAUSE_packet_too_large;
	default:
		return RXE_CAUSE_netdev_drops;
	}
}

static bool is_down(const struct rxe_sender *sender)
{
	return !netif_running(sender->link->ndev) || !netif_carrier_ok(sender->link->ndev);
}

void rxe_sender_report_loss(struct rxe_sender *sender)
{
	struct rxe_facts facts = {
		.cause = is_down(sender) ? RXE_CAUSE_link_down : cause_of(sender->error),
		.values = { rounddown_pow_of_two(sender->packet_size), sender->link->ndev->mtu },
	};

	memcpy(facts.peer, &sender->path.destination, sizeof(facts.peer));
	rxe_report(sender->party, RXE_OUTCOME_UNSENT, &facts);
}

u16 rxe_sender_explain(struct rxe_sender *sender, u32 psn)
{
	int error = rxe_psn_before(sender->error_psn, psn) ? 0 : sender->error;
	struct dst_entry *dst;
	bool is_resolved;

	if (rxe_sender_is_silenced(sender))
		return rxe_watch_silences(&sender->link->watch, sender->era) ? RXE_CAUSE_power_cut :
									       RXE_CAUSE_injected;
	if (sender->same_device)
		return RXE_CAUSE_none;
	if (is_down(sender))
		return RXE_CAUSE_link_down;
	dst = rxe_route_get(&sender->route, sender->link->net, &sender->path, sender->source_port);
	if (!dst)
		return RXE_CAUSE_no_route;
	is_resolved = rxe_route_is_resolved(dst, &sender->path);
	dst_release(dst);
	if (error == -EPERM)
		return RXE_CAUSE_firewall;
	if (!is_resolved)
		return RXE_CAUSE_no_neighbour;
	return error ? cause_of(error) : RXE_CAUSE_none;
}
