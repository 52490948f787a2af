// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The faults that happen to a packet on its way out. */
#include "lab/subject.h"
#include "net/sender.h"

/* How long a reordered packet waits for one that can overtake it. */
#define REORDER_MS 10

/* Sends @skb as the sender's open batch. It may be NULL. */
static void pass(struct rxe_sender *sender, struct sk_buff *skb)
{
	if (!skb)
		return;
	sender->skb = skb;
	sender->side->tamper.passing = true;
	rxe_sender_send_batch(sender);
	sender->side->tamper.passing = false;
}

/* Its request may be over by now, so a refusal must not make the owner go back to it. */
void rxe_sender_send_late(struct rxe_sender *sender)
{
	struct rxe_tamper *tamper = &sender->side->tamper;
	bool refused = sender->refused, too_long = sender->too_long;
	u32 refused_psn = sender->refused_psn;
	struct sk_buff *skb = tamper->late;

	if (!skb)
		return;
	tamper->late = NULL;
	sender->count = 1;
	sender->same_device = tamper->late_same_device;
	pass(sender, skb);
	sender->refused = refused;
	sender->too_long = too_long;
	sender->refused_psn = refused_psn;
}

/* The last word before the ICRC is covered by it, and does not say which QP the packet is for. */
static void corrupt(struct rxe_sender *sender, struct sk_buff *skb)
{
	u8 *icrc = skb_tail_pointer(skb) - RXE_ICRC_SIZE;

	icrc[-1] ^= 1;
	/* Within one device no ICRC is made or checked, so this packet has to take IP. */
	if (sender->same_device)
		memset(icrc, 0, RXE_ICRC_SIZE);
	sender->same_device = false;
}

bool rxe_sender_intercept(struct rxe_sender *sender, struct sk_buff *skb)
{
	struct rxe_tamper *tamper = sender->side ? &sender->side->tamper : NULL;
	u8 fault = RXE_FAULT_NONE;
	struct sk_buff *copy;

	if (rxe_sender_is_silenced(sender)) {
		consume_skb(skb);
		return true;
	}
	if (!tamper || tamper->passing)
		return false;
	if (!rxe_psn_before(sender->first_psn, tamper->psn))
		swap(fault, tamper->fault);

	switch (fault) {
	case RXE_FAULT_DROP:
		consume_skb(skb);
		return true;
	case RXE_FAULT_REORDER:
		/* If one is waiting already, this one overtakes it. */
		if (tamper->late)
			break;
		tamper->late = skb;
		tamper->late_same_device = sender->same_device;
		tamper->late_until = jiffies + msecs_to_jiffies(REORDER_MS) + 1;
		return true;
	case RXE_FAULT_DUPLICATE:
		copy = skb_copy(skb, GFP_ATOMIC | __GFP_NOWARN);
		pass(sender, skb);
		skb = copy;
		break;
	case RXE_FAULT_CORRUPT:
		corrupt(sender, skb);
		break;
	}
	pass(sender, skb);
	rxe_sender_send_late(sender);
	return true;
}

void rxe_sender_tamper_with(struct rxe_sender *sender, enum rxe_fault fault, u32 psn)
{
	rxe_sender_finish(sender);
	sender->side->tamper.fault = fault;
	sender->side->tamper.psn = psn;
}
