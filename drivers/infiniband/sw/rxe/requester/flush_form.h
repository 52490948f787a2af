/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Which ICRC a FLUSH gets. The kernel's own rxe takes only a form of its own (see
 * rxe_icrc_of_stock_flush()), a NIC only the standard one, and this driver both.
 *
 * A connection starts with stock's form. A retry is sent in both, and so is a
 * first try if no time-out would follow it. To learn more, a finished FLUSH is
 * repeated in the standard form, which changes nothing at the responder.
 */
#ifndef RXE_REQUESTER_FLUSH_FORM_H
#define RXE_REQUESTER_FLUSH_FORM_H

#include "wire/packet.h"

struct rxe_requester;
struct rxe_work;

enum rxe_form_belief {
	RXE_FORM_UNKNOWN,
	RXE_FORM_LIKELY_STANDARD,	/* probes were answered */
	RXE_FORM_STANDARD,		/* a FLUSH that had no other form was answered */
};

struct rxe_flush_form {
	enum rxe_form_belief belief;
	u8 rounds;		/* of probing, since a FLUSH last needed a retry */
	u16 answers_due;	/* before stock's form cannot explain them all; 0: not probing */
	u32 fresh_from;		/* the first PSN sent since a round began, or was answered */

	/* The FLUSH that serves as the probe. */
	u64 va;
	u32 psn, rkey, length;
	u8 placement, selectivity;
};

/* The owner of the send engine calls these, for as long as the standard form is not certain. */

/* @pkt has been sent for @work. Adds a copy in the other form, where one is due. */
void rxe_form_flush_sent(struct rxe_requester *req, struct rxe_work *work, struct rxe_packet *pkt);
/* The response to @work has come. */
void rxe_form_flush_done(struct rxe_requester *req, const struct rxe_work *work);
/* A response has come that no request awaits. */
void rxe_form_late_answer(struct rxe_requester *req, const struct rxe_packet *pkt, u32 psn);

#endif
