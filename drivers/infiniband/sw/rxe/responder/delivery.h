/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * Whether responses may be offloaded, and whether they have arrived. Nothing acknowledges a
 * response, so the responder infers both from the requests. A duplicate shows a loss.
 */
#ifndef RXE_RESPONDER_DELIVERY_H
#define RXE_RESPONDER_DELIVERY_H

#include "responder/responder.h"

/* Stock does not count a FLUSH against the depth, but keeps fewer PSNs than this in flight. */
#define RXE_DELIVERY_LAG 256

/* For each new request that has a response of its own. */
static inline void rxe_delivery_note_request(struct rxe_responder *resp,
					     const struct rxe_packet *pkt)
{
	struct rxe_delivery *delivery = &resp->delivery;
	struct rxe_sender *sender = &resp->engine.sender;

	/*
	 * Only the peer can repair a lost response. Our requester clears AckReq if it could not.
	 * Any other is taken to have this QP's attributes, as it has if the CM connected them.
	 */
	sender->offload.allowed = pkt->ack_request &&
				  rxe_offload_is_affordable(delivery->timeout, delivery->retry_cnt);
	if (likely(!sender->offload.trial)) {
		delivery->requests = 0;
	} else if (!delivery->requests++) {
		delivery->checkpoint = pkt->psn;
	} else if (delivery->requests > rxe_replays_depth(&resp->replays) &&
		   pkt->psn - delivery->checkpoint >= RXE_DELIVERY_LAG) {
		/* The peer could not have sent this before the checkpoint's request completed. */
		rxe_sender_arrived(sender, delivery->checkpoint);
		delivery->requests = 0;
	}
}

static inline void rxe_delivery_note_duplicate(struct rxe_responder *resp,
					       const struct rxe_packet *pkt)
{
	rxe_sender_lost(&resp->engine.sender, pkt->psn, pkt->psn + rxe_response_psns(resp, pkt));
}

#endif
