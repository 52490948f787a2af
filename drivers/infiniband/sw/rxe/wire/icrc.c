// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/crc32.h>
#include <linux/string.h>

#include "wire/icrc.h"

/* The state after eight bytes of ones, which stand for InfiniBand's LRH. */
#define SEED 0xdebb20e3

static void mask_udp(struct udphdr *udp, u32 size)
{
	udp->len = cpu_to_be16(sizeof(*udp) + size);
	udp->check = (__force __sum16)0xffff;
}

void rxe_icrc_prepare(struct rxe_icrc *icrc, const union rxe_envelope *env, u32 size)
{
	icrc->size = size;
	icrc->envelope_size = rxe_envelope_size(env);
	if (rxe_envelope_is_v4(env)) {
		struct iphdr *ip = &icrc->masked.v4.ip;

		icrc->masked.v4 = env->v4;
		icrc->first_id = be16_to_cpu(ip->id);
		ip->tos = 0xff;
		ip->tot_len = cpu_to_be16(sizeof(env->v4) + size);
		ip->ttl = 0xff;
		ip->check = (__force __sum16)0xffff;
		mask_udp(&icrc->masked.v4.udp, size);
	} else {
		struct ipv6hdr *ip = &icrc->masked.v6.ip;

		icrc->masked.v6 = env->v6;
		ip->priority = 0xf;
		memset(ip->flow_lbl, 0xff, sizeof(ip->flow_lbl));
		ip->payload_len = cpu_to_be16(sizeof(struct udphdr) + size);
		ip->hop_limit = 0xff;
		mask_udp(&icrc->masked.v6.udp, size);
	}
}

__le32 rxe_icrc_of(struct rxe_icrc *icrc, u16 id_step, const u8 *packet)
{
	struct rxe_bth *bth = (void *)(icrc->bytes + icrc->envelope_size);
	u32 crc;

	if (icrc->envelope_size == sizeof(icrc->masked.v4))
		icrc->masked.v4.ip.id = cpu_to_be16(icrc->first_id + id_step);
	*bth = *(const struct rxe_bth *)packet;
	bth->qpn |= cpu_to_be32(~RXE_24_BITS);

	crc = rxe_crc32(SEED, icrc->bytes, icrc->envelope_size + sizeof(*bth));
	crc = rxe_crc32(crc, packet + sizeof(*bth), icrc->size - sizeof(*bth) - RXE_ICRC_SIZE);
	return cpu_to_le32(~crc);
}

__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size)
{
	return cpu_to_le32(~rxe_crc32(~le32_to_cpu(icrc), packet, size - RXE_ICRC_SIZE));
}
