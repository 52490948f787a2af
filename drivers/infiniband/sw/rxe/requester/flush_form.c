// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "requester/internal.h"

/* A peer that has ignored this many probes is taken for stock. */
#define MAX_ROUNDS 3

static void send_alone(struct rxe_sender *sender, struct rxe_packet *pkt)
{
	if (rxe_sender_begin_alone(sender, pkt))
		rxe_sender_commit(sender, pkt);
}

/* Not on every first try: the copy of a slow FLUSH draws an RNR NAK. */
void rxe_form_flush_sent(struct rxe_requester *req, struct rxe_work *work, struct rxe_packet *pkt)
{
	bool is_retry = work->tries;

	work->tries += work->tries < U8_MAX;
	if (req->engine.sender.same_device ||
	    !(is_retry || (!req->timeout && req->form.belief == RXE_FORM_UNKNOWN)))
		return;
	pkt->standard_icrc = !pkt->standard_icrc;
	send_alone(&req->engine.sender, pkt);
}

/* No batch is open while responses are read. A probe that the netdev refuses is simply lost. */
static void send_probe(struct rxe_requester *req)
{
	const struct rxe_flush_form *form = &req->form;
	struct rxe_sender *sender = &req->engine.sender;
	struct rxe_packet pkt = {
		.opcode = RXE_FLUSH,
		.ack_request = true,
		.qpn = req->conn->dest_qpn,
		.psn = form->psn,
		.placement = form->placement,
		.selectivity = form->selectivity,
		.standard_icrc = true,
		.va = form->va,
		.rkey = form->rkey,
		.length = form->length,
		.count = 1,
	};

	send_alone(sender, &pkt);
	rxe_sender_finish(sender);
	sender->refused = false;
}

static void start_probing(struct rxe_requester *req, const struct rxe_work *work)
{
	struct rxe_flush_form *form = &req->form;

	form->rounds++;
	/* Each try may draw an answer, and one has come. The network may duplicate another. */
	form->answers_due = work->tries + 1;
	form->fresh_from = req->sent;
	form->psn = work->psn;
	form->va = work->wr.remote.va;
	form->rkey = work->wr.remote.rkey;
	form->length = work->wr.length;
	form->placement = work->wr.placement;
	form->selectivity = work->wr.selectivity;
	send_probe(req);
}

void rxe_form_flush_done(struct rxe_requester *req, const struct rxe_work *work)
{
	struct rxe_flush_form *form = &req->form;
	/* Those that were in flight together with the probed FLUSH teach nothing new. */
	bool is_fresh = !form->rounds || !rxe_psn_before(work->psn, form->fresh_from);

	if (req->engine.sender.same_device || !is_fresh)
		return;
	if (work->tries == 1 && form->belief == RXE_FORM_LIKELY_STANDARD) {
		form->belief = RXE_FORM_STANDARD;
		return;
	}
	if (work->tries > 1) {
		form->belief = RXE_FORM_UNKNOWN;
		form->rounds = 0;
	}
	if (form->rounds < MAX_ROUNDS)
		start_probing(req, work);
	else
		form->fresh_from = work->psn;
}

void rxe_form_late_answer(struct rxe_requester *req, const struct rxe_packet *pkt, u32 psn)
{
	struct rxe_flush_form *form = &req->form;

	if (!form->answers_due || psn != form->psn || pkt->opcode != RXE_READ_RESPONSE_ONLY)
		return;
	if (--form->answers_due) {
		send_probe(req);
	} else {
		form->belief = RXE_FORM_LIKELY_STANDARD;
		form->fresh_from = req->sent;
	}
}
