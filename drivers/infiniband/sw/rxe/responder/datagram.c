// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* A datagram, at its receiver. */
#include <linux/if_vlan.h>
#include <net/ip.h>

#include "responder/internal.h"

/* The packet's own IP header, at the end of where InfiniBand has a GRH. */
static void make_grh(union rdma_network_hdr *grh, const union rxe_envelope *env, u32 size)
{
	if (rxe_envelope_is_v4(env)) {
		memset(grh, 0, sizeof(*grh));
		grh->roce4grh = env->v4.ip;
		grh->roce4grh.tot_len = htons(sizeof(env->v4) + size);
		ip_send_check(&grh->roce4grh);
	} else {
		memcpy(grh, &env->v6.ip, sizeof(*grh));
		grh->ibgrh.paylen = htons(sizeof(struct udphdr) + size);
	}
}

static enum rxe_verdict complete_datagram(struct rxe_responder *resp, const struct rxe_packet *pkt,
					  const struct sk_buff *skb)
{
	struct net_device *ndev = dev_get_by_index_rcu(resp->conn->port->link.net, skb->skb_iif);
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = RXE_GRH_SIZE + pkt->payload_size,
		.src_qp = pkt->src_qpn,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
		.network_hdr_type = rxe_envelope_is_v4(rxe_batch_envelope(skb)) ?
				    RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6,
	};

	if (ndev && is_vlan_dev(ndev)) {
		wc.wc_flags |= IB_WC_WITH_VLAN;
		wc.vlan_id = vlan_dev_vlan_id(ndev);
	}
	return rxe_complete_receive(resp, &wc, pkt);
}

static __cold enum rxe_verdict drop_datagram(struct rxe_responder *resp,
					     const struct rxe_packet *pkt, const struct sk_buff *skb,
					     enum rxe_cause cause, u64 first, u64 second)
{
	struct rxe_facts facts = { .cause = cause, .length = pkt->payload_size,
				   .values = { first, second } };

	rxe_batch_report(skb, &resp->conn->party, &facts);
	return RXE_IGNORED;
}

/*
 * Anyone can send a datagram, so one that is too long must not cost a receive. The
 * core, for one, never replaces a receive of QP1 that has failed.
 */
static bool take_fitting_receive(struct rxe_responder *resp, const struct rxe_packet *pkt,
				 const struct sk_buff *skb)
{
	u32 size = RXE_GRH_SIZE + pkt->payload_size;
	int err;

	/* This datagram took it before, and has waited for a page. */
	if (resp->has_recv)
		return true;
	err = rxe_recv_take_for(resp->queue, resp->recv, size);
	if (err == -EMSGSIZE) {
		rxe_count(resp->conn->stats, bad_packet);
		drop_datagram(resp, pkt, skb, RXE_CAUSE_receive_too_small, size, resp->recv->length);
	} else if (err) {
		drop_datagram(resp, pkt, skb, RXE_CAUSE_no_receive, 0, 0);
	}
	resp->has_recv = !err;
	return resp->has_recv;
}

enum rxe_verdict rxe_execute_datagram(struct rxe_responder *resp, const struct rxe_packet *pkt,
				      const struct sk_buff *skb)
{
	u32 qkey = resp->conn->is_gsi ? RXE_GSI_QKEY : resp->conn->qkey;
	union rdma_network_hdr grh;
	enum rxe_verdict verdict;

	if (pkt->is.kind != RXE_KIND_SEND || pkt->payload_size > RXE_MAX_MTU) {
		rxe_count(resp->conn->stats, bad_packet);
		return drop_datagram(resp, pkt, skb, RXE_CAUSE_invalid_request, pkt->opcode,
				     pkt->payload_size);
	}
	if (pkt->qkey != qkey) {
		atomic_inc(&resp->conn->port->qkey_violations);
		return drop_datagram(resp, pkt, skb, RXE_CAUSE_wrong_qkey, pkt->qkey, qkey);
	}
	verdict = rxe_subject_of(resp->conn) ? rxe_lab_admit(resp, pkt) : RXE_DONE;
	if (verdict != RXE_DONE)
		return verdict;
	if (!take_fitting_receive(resp, pkt, skb))
		return RXE_IGNORED;

	resp->engine.mem.actor.operation = RXE_WATCHED_SEND;
	resp->engine.mem.actor.message++;
	make_grh(&grh, rxe_batch_envelope(skb), rxe_packet_size(pkt));
	verdict = rxe_receive_into(resp, RXE_GRH_SIZE, rxe_payloads_in(pkt), pkt->payload_size);
	if (verdict == RXE_DONE)
		verdict = rxe_receive_into(resp, 0, rxe_payloads_flat(&grh, sizeof(grh)),
					   sizeof(grh));
	return verdict == RXE_DONE ? complete_datagram(resp, pkt, skb) : verdict;
}
