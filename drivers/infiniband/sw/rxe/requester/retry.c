// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* Sending again: after a loss, a time-out or an RNR NAK. */
#include "requester/internal.h"

#define RNR_RETRY_FOREVER 7
/* A packet up to this size fits IPv6's smallest MTU, and so nearly any link. */
#define ALWAYS_FITS 1232

/* Whether the lost packet is the first of its size, and smaller ones are known to get through. */
static bool seems_too_large(struct rxe_requester *req, bool has_gap, u16 own_cause)
{
	const struct rxe_sender *sender = &req->engine.sender;

	if (sender->same_device || sender->largest_psn != req->unacked)
		return false;
	if (has_gap)
		return sender->largest > req->conn->mtu;
	return sender->largest > ALWAYS_FITS && (req->unacked != req->first_psn || own_cause);
}

static noinline __cold void give_up(struct rxe_requester *req)
{
	u16 own_cause = rxe_sender_explain(&req->engine.sender, req->unacked);
	struct rxe_facts *facts = RXE_FACTS(silence, req->conn->dest_qpn);
	bool has_gap = req->has_gap && req->gap == req->unacked;

	/* A veth says that it has dropped a packet which its other end finds too large. */
	if ((!own_cause || own_cause == RXE_CAUSE_netdev_drops) &&
	    seems_too_large(req, has_gap, own_cause))
		*facts = *RXE_FACTS(large_packets_lost, req->engine.sender.largest);
	else if (own_cause)
		facts->cause = own_cause;
	else if (req->has_other_psn && req->unacked == req->first_psn)
		*facts = *RXE_FACTS(peer_expects_other_psn, req->other_psn & RXE_24_BITS,
				    req->first_psn);
	else if (has_gap)
		*facts = *RXE_FACTS(sequence_naks, req->unacked & RXE_24_BITS);
	rxe_count(req->conn->stats, retry_exceeded_err);
	rxe_fail_at(req, req->unacked, IB_WC_RETRY_EXC_ERR, facts);
}

static void go_back(struct rxe_requester *req)
{
	req->recovering = true;
	req->last_stray = req->unacked;
	req->resent = req->sent;
	req->deadline = jiffies + req->timeout * min(1 << req->retries, RXE_MAX_BACK_OFF);
	rxe_rewind(req, req->unacked);
}

static void retry_unacked(struct rxe_requester *req)
{
	rxe_count(req->conn->stats, completer_retry_err);
	rxe_sender_lost(&req->engine.sender, req->unacked, req->sent);
	go_back(req);
}

/* When these retries are spent, the timer decides. */
static void retry_quickly(struct rxe_requester *req)
{
	if (rxe_has_failed(req) || req->unacked == req->sent)
		return;
	if (req->quick_retries < req->retry_limit) {
		req->quick_retries++;
		rxe_window_on_loss(&req->window, req->cursor - req->unacked);
		retry_unacked(req);
	} else if (!req->timeout) {
		give_up(req);
	}
}

void rxe_retry_after_gap(struct rxe_requester *req)
{
	req->has_gap = true;
	req->gap = req->unacked;
	retry_quickly(req);
}

/* No later response may show the gap, and there may be no time-out. */
void rxe_retry_dropped(struct rxe_requester *req)
{
	if (rxe_job_is_running(&req->engine.job) || req->engine.budget <= 0)
		return;
	WRITE_ONCE(req->engine.dropped, false);
	if (req->conn->service == RXE_RC && !req->timeout)
		retry_quickly(req);
}

/* A response has skipped one that was due. If PSNs fall, the retry lost it too. */
void rxe_retry_after_stray(struct rxe_requester *req, u32 psn)
{
	if (!req->recovering || rxe_psn_before(psn, req->last_stray))
		rxe_retry_after_gap(req);
	req->last_stray = psn;
}

/* The codes alternate between factors of 1.5 and 4/3, and 0 follows 31. */
static unsigned long rnr_delay(u8 code)
{
	unsigned int step = code ?: 32;

	return usecs_to_jiffies(step == 1 ? 10 : (step % 2 ? 15 : 10) << step / 2) + 1;
}

void rxe_retry_after_rnr(struct rxe_requester *req, u32 psn, u8 timer_code)
{
	rxe_count(req->conn->stats, rcvd_rnr_err);
	if (req->paused && req->cursor == req->unacked)
		return;
	if (req->rnr_limit != RNR_RETRY_FOREVER && req->rnr_retries++ >= req->rnr_limit) {
		rxe_count(req->conn->stats, retry_rnr_exceeded_err);
		rxe_fail_at(req, psn, IB_WC_RNR_RETRY_EXC_ERR,
			    RXE_FACTS(peer_not_ready, req->rnr_limit));
		return;
	}
	/* The peer is alive, however long it stays busy. */
	req->retries = 0;
	req->batch_timeouts = 0;
	rxe_offload_cancel_trial(&req->engine.sender.offload);
	rxe_window_on_rnr(&req->window);
	go_back(req);
	rxe_pause(req, rnr_delay(timer_code));
	req->deadline = req->resume_at + req->timeout;
}

void rxe_retry_if_timed_out(struct rxe_requester *req)
{
	/* The packet that asks for an ACK may be among those that wait. */
	if (unlikely(rxe_hop_holds_back(&req->engine.sender.ticket)) &&
	    time_before(req->deadline, jiffies + req->timeout))
		req->deadline = jiffies + req->timeout;
	if (!rxe_awaits_peer(req) || time_before(jiffies, req->deadline) || req->engine.budget <= 0)
		return;
	if (rxe_job_is_running(&req->engine.job)) {
		/* The delay is our own. */
		req->deadline = jiffies + req->timeout;
	} else if (req->retries++ < req->retry_limit) {
		if (req->retries == 1 && req->batch_timeouts < RXE_MAX_BATCH_TIMEOUTS)
			req->batch_timeouts++;
		rxe_window_on_silence(&req->window, req->cursor - req->unacked);
		retry_unacked(req);
	} else {
		give_up(req);
	}
}
