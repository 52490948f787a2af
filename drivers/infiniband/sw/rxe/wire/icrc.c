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

__le32 rxe_icrc(const union rxe_envelope *env, u16 id_step, const u8 *packet, u32 size)
{
	struct {
		union rxe_envelope env;
		struct rxe_bth room;
	} masked __aligned(8);
	u32 head = rxe_envelope_size(env);
	struct rxe_bth *bth = (void *)((u8 *)&masked + head);
	u32 crc;

	if (rxe_envelope_is_v4(env)) {
		struct iphdr *ip = &masked.env.v4.ip;

		masked.env.v4 = env->v4;
		ip->tos = 0xff;
		ip->tot_len = cpu_to_be16(head + size);
		ip->id = cpu_to_be16(be16_to_cpu(ip->id) + id_step);
		ip->ttl = 0xff;
		ip->check = (__force __sum16)0xffff;
		mask_udp(&masked.env.v4.udp, size);
	} else {
		struct ipv6hdr *ip = &masked.env.v6.ip;

		masked.env.v6 = env->v6;
		ip->priority = 0xf;
		memset(ip->flow_lbl, 0xff, sizeof(ip->flow_lbl));
		ip->payload_len = cpu_to_be16(sizeof(struct udphdr) + size);
		ip->hop_limit = 0xff;
		mask_udp(&masked.env.v6.udp, size);
	}
	memcpy(bth, packet, sizeof(*bth));
	bth->qpn |= cpu_to_be32(~RXE_24_BITS);

	crc = rxe_crc32(SEED, &masked, head + sizeof(*bth));
	crc = rxe_crc32(crc, packet + sizeof(*bth), size - sizeof(*bth) - RXE_ICRC_SIZE);
	return cpu_to_le32(~crc);
}

__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size)
{
	return cpu_to_le32(~rxe_crc32(~le32_to_cpu(icrc), packet, size - RXE_ICRC_SIZE));
}
