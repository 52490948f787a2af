// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* READ, at the responder. A duplicate says again what it wants, so only its key is recorded. */
#include "mem/access.h"
#include "responder/internal.h"

/* Of a run's budget. Behind a long READ there may be a duplicate that cuts it short. */
#define INBOX_SHARE 64

/* The key is checked at once, since a duplicate may displace the READ before its first response. */
static bool accept_key(struct rxe_responder *resp, const struct rxe_range *range)
{
	struct rxe_key *key __free(rxe_key_unlock) =
		rxe_key_lock(&resp->engine.mem, range->key, range->access);

	if (!key || !rxe_key_covers(key, range->va, range->length))
		return false;
	rxe_replays_add_read(&resp->replays, range->key);
	return true;
}

static enum rxe_verdict begin_read(struct rxe_responder *resp, const struct rxe_packet *pkt,
				   bool repeated)
{
	struct rxe_range range = { pkt->va, pkt->length, pkt->rkey, IB_ACCESS_REMOTE_READ };

	if (!rxe_replays_have_depth(&resp->replays) || !(resp->conn->access & range.access) ||
	    range.length > RXE_MAX_MESSAGE)
		return rxe_invalid(resp, pkt, range.access);
	/* An empty READ names no memory, so its key means nothing. */
	if (range.length && !(repeated ? rxe_replays_find_read(&resp->replays, range.key) :
					 accept_key(resp, &range))) {
		resp->engine.mem.fault = range;
		/* A duplicate's key is never judged. */
		return repeated ? RXE_DENIED : rxe_access_verdict(resp, -EACCES);
	}
	resp->reading = (struct rxe_reading){
		.active = true,
		.repeated = repeated,
		.first_psn = pkt->psn,
		.psn = pkt->psn,
		.end = pkt->psn + rxe_psn_count(pkt->length, resp->conn->mtu_shift),
		.last_behind = pkt->psn,
		.range = range,
	};
	return RXE_DONE;
}

enum rxe_verdict rxe_execute_read(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	enum rxe_verdict verdict = begin_read(resp, pkt, false);

	rxe_job_forget(&resp->engine.job);
	resp->msn += verdict == RXE_DONE;
	return verdict;
}

/*
 * It displaces an unfinished READ, which the requester is about to ask for again. A duplicate
 * cannot fail the QP. So one with a key that no recent READ had is dropped, whether that key
 * is valid or not; otherwise a peer could try keys for free.
 */
void rxe_replay_read(struct rxe_responder *resp, const struct rxe_packet *pkt)
{
	if (rxe_psn_count(pkt->length, resp->conn->mtu_shift) > resp->psn - pkt->psn ||
	    begin_read(resp, pkt, true) != RXE_DONE)
		rxe_report_psn(resp, pkt, RXE_OUTCOME_DROPPED, RXE_CAUSE_stale_duplicate);
}

/* Begins the packet in a batch, which gets room for those that are likely to follow. */
static u8 *begin_response(struct rxe_responder *resp, struct rxe_packet *pkt)
{
	const struct rxe_reading *reading = &resp->reading;
	u32 followers;

	if (reading->repeated)
		return rxe_sender_begin_alone(&resp->engine.sender, pkt);
	if (pkt->opcode == RXE_READ_RESPONSE_MIDDLE)
		followers = reading->end - reading->psn - 2;
	else if (pkt->opcode == RXE_READ_RESPONSE_ONLY)
		followers = min_t(u32, RXE_RESPONSE_FOLLOWERS, SZ_2K / rxe_packet_size(pkt));
	else /* Packets with an AETH are longer than those between them. */
		followers = pkt->opcode == RXE_READ_RESPONSE_FIRST ? 1 : 2;
	return rxe_sender_begin(&resp->engine.sender, pkt, followers);
}

/* -ENOBUFS if the sender refuses it, or has to wait for its turn. */
static int send_response(struct rxe_responder *resp, struct rxe_packet *pkt)
{
	struct rxe_engine *engine = &resp->engine;
	struct rxe_reading *reading = &resp->reading;
	u32 offset = (reading->psn - reading->first_psn) << resp->conn->mtu_shift;
	struct rxe_range rest = reading->range;
	struct rxe_payloads payloads;
	u8 *payload;
	int err = 0;

	rest.va += offset;
	rest.length -= offset;
	pkt->opcode = rxe_operation_at(RXE_READ_RESPONSE_ONLY, !offset,
				       reading->psn + 1 == reading->end);
	pkt->psn = reading->psn;
	pkt->payload_size = min_t(u32, rest.length, resp->conn->mtu);
	pkt->count = rxe_opcode_is_middle(pkt->opcode) ? reading->end - reading->psn - 1 : 1;
	payload = begin_response(resp, pkt);
	if (!payload)
		return -ENOBUFS;
	payloads = rxe_payloads_of(pkt, payload);
	if (rest.length)
		err = rxe_mem_load(&engine->mem, &rest, &payloads, rxe_payloads_size(pkt));
	if (err)
		return err;
	rxe_sender_commit(&engine->sender, pkt);
	reading->psn += pkt->count;
	engine->budget -= pkt->count;
	rxe_note_answer(resp, reading->psn - 1);
	return 0;
}

/* A repeated READ goes on beside a later request's job, until it needs one itself. */
static bool awaits_page(struct rxe_responder *resp)
{
	return resp->reading.lacks_page && rxe_job_is_running(&resp->engine.job);
}

/*
 * A stale duplicate may wait for a page, while the requester has long moved on
 * and would take no RNR NAK for it. That shows when a retry starts beyond it.
 */
bool rxe_give_up_stale_read(struct rxe_responder *resp, u32 psn)
{
	struct rxe_reading *reading = &resp->reading;
	bool is_retry = !rxe_psn_before(reading->last_behind, psn);

	reading->last_behind = psn;
	if (!reading->active || !reading->repeated || !is_retry || psn == reading->psn ||
	    !awaits_page(resp))
		return false;
	reading->active = false;
	return true;
}

enum rxe_verdict rxe_continue_read(struct rxe_responder *resp)
{
	struct rxe_reading *reading = &resp->reading;
	struct rxe_engine *engine = &resp->engine;
	enum rxe_verdict verdict = RXE_DONE;
	struct rxe_packet pkt;
	int err = 0;

	if (awaits_page(resp))
		return RXE_DONE;
	pkt.solicited = false;
	pkt.ack_request = false;
	pkt.qpn = resp->conn->dest_qpn;
	pkt.syndrome = RXE_ACK_NO_CREDITS;
	pkt.msn = resp->msn;
	reading->in_this_run = true;
	while (!err && reading->psn != reading->end && engine->budget > INBOX_SHARE)
		err = send_response(resp, &pkt);

	if (err != -ENOBUFS)
		verdict = rxe_access_verdict(resp, err);
	reading->lacks_page = verdict == RXE_WAITING;
	if (reading->lacks_page)
		return RXE_DONE;
	reading->active = verdict == RXE_DONE && reading->psn != reading->end;
	reading->in_this_run = verdict == RXE_DONE;
	return verdict;
}

/* A full netdev is no loss: the same responses are offered again. */
void rxe_schedule_read(struct rxe_responder *resp)
{
	struct rxe_reading *reading = &resp->reading;
	struct rxe_engine *engine = &resp->engine;
	u32 refused = engine->sender.refused_psn;

	reading->in_this_run = false;
	if (!engine->sender.refused) {
		reading->refusals = 0;
		if (reading->active && !awaits_page(resp) &&
		    !rxe_hop_is_in_line(&engine->sender.ticket))
			engine->budget = 0;
		return;
	}
	/* Later requests may have run since, and taken its key away. */
	reading->repeated |= !reading->active;
	if (rxe_psn_before(refused, reading->psn))
		reading->psn = rxe_psn_before(refused, reading->first_psn) ? reading->first_psn :
									     refused;
	reading->active = reading->psn != reading->end;
	rxe_offer_again(resp, &reading->refusals);
}

void rxe_fail_long_response(struct rxe_responder *resp)
{
	struct rxe_sender *sender = &resp->engine.sender;

	resp->reading.active = false;
	resp->reading.in_this_run = false;
	sender->refused = false;
	resp->facts = *RXE_FACTS(packet_too_large, resp->conn->mtu, sender->link->ndev->mtu);
	rxe_report_verdict(resp, NULL, RXE_FAILED);
	rxe_fail_request(resp, sender->refused_psn, RXE_FAILED);
	rxe_sender_finish(sender);
}
