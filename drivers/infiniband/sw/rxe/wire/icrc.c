// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/crc32.h>
#include <linux/string.h>

#include "wire/icrc.h"

static void mask_udp(struct udphdr *masked, const struct udphdr *udp, u32 size)
{
	*masked = *udp;
	masked->len = cpu_to_be16(sizeof(*udp) + size);
	masked->check = (__force __sum16)0xffff;
}

void rxe_icrc_prepare(struct rxe_icrc *icrc, const union rxe_envelope *env, u32 size)
{
	union rxe_icrc_prefix *prefix = &icrc->prefix;

	icrc->size = size;
	icrc->is_v4 = rxe_envelope_is_v4(env);
	if (icrc->is_v4) {
		struct iphdr *ip = &prefix->v4.ip;

		memset(prefix->v4.lrh, 0xff, sizeof(prefix->v4.lrh));
		*ip = env->v4.ip;
		icrc->first_id = be16_to_cpu(ip->id);
		ip->tos = 0xff;
		ip->tot_len = cpu_to_be16(sizeof(env->v4) + size);
		ip->ttl = 0xff;
		ip->check = (__force __sum16)0xffff;
		mask_udp(&prefix->v4.udp, &env->v4.udp, size);
	} else {
		struct ipv6hdr *ip = &prefix->v6.ip;

		memset(prefix->v6.lrh, 0xff, sizeof(prefix->v6.lrh));
		*ip = env->v6.ip;
		ip->priority = 0xf;
		memset(ip->flow_lbl, 0xff, sizeof(ip->flow_lbl));
		ip->payload_len = cpu_to_be16(sizeof(struct udphdr) + size);
		ip->hop_limit = 0xff;
		mask_udp(&prefix->v6.udp, &env->v6.udp, size);
	}
}

__le32 rxe_icrc_of(const struct rxe_icrc *icrc, u16 id_step, u8 *packet)
{
	union rxe_icrc_prefix *prefix = (void *)(packet - RXE_ICRC_HEADROOM);
	union rxe_icrc_prefix borrowed = *prefix;
	struct rxe_bth *bth = (void *)packet;
	const u8 *start = prefix->v6.lrh;
	__be32 qpn = bth->qpn;
	u32 crc;

	*prefix = icrc->prefix;
	if (icrc->is_v4) {
		prefix->v4.ip.id = cpu_to_be16(icrc->first_id + id_step);
		start = prefix->v4.lrh;
	}
	bth->qpn |= cpu_to_be32(~RXE_24_BITS);
	crc = rxe_crc32(~0u, start, packet + icrc->size - RXE_ICRC_SIZE - start);
	bth->qpn = qpn;
	*prefix = borrowed;
	return cpu_to_le32(~crc);
}

__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size)
{
	return cpu_to_le32(~rxe_crc32(~le32_to_cpu(icrc), packet, size - RXE_ICRC_SIZE));
}
