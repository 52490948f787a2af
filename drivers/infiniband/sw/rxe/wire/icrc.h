/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* The invariant CRC, which covers a packet and the fixed parts of its envelope. */
#ifndef RXE_WIRE_ICRC_H
#define RXE_WIRE_ICRC_H

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include "wire/headers.h"

/* The IP and UDP headers around a packet. */
union rxe_envelope {
	struct {
		struct iphdr ip;
		struct udphdr udp;
	} v4;
	struct {
		struct ipv6hdr ip;
		struct udphdr udp;
	} v6;
};

static inline bool rxe_envelope_is_v4(const union rxe_envelope *env)
{
	return env->v4.ip.version == 4;
}

static inline u32 rxe_envelope_size(const union rxe_envelope *env)
{
	return rxe_envelope_is_v4(env) ? sizeof(env->v4) : sizeof(env->v6);
}

/* 0 over IPv6, where the ICRC covers none. */
static inline u16 rxe_envelope_id(const union rxe_envelope *env)
{
	return rxe_envelope_is_v4(env) ? be16_to_cpu(env->v4.ip.id) : 0;
}

/* What the packets of one flow have in common. It may start as zeros, and follows any change. */
struct rxe_icrc {
	union rxe_envelope flow;	/* an envelope without its variant fields, ID and lengths */
	u32 base;
};

/* Fills the tables, once. */
void rxe_icrc_init(void);

/*
 * The ICRC of a packet of @size bytes in all, whose envelope has this @id. The ID and the lengths
 * in @env are ignored: it may be a batch's. Nothing here writes to a packet.
 */
__le32 rxe_icrc_of(struct rxe_icrc *icrc, const union rxe_envelope *env, u16 id, const u8 *packet,
		   u32 size);

/*
 * The same for many packets of @size bytes, whose BTHs differ from @bth only in the last word. They
 * share a seed and an FPU section. The result of rxe_icrc_begin() is @folding. Up to
 * rxe_icrc_end(), the caller must not sleep.
 */
u32 rxe_icrc_seed(struct rxe_icrc *icrc, const union rxe_envelope *env, const struct rxe_bth *bth,
		  u32 size);
bool rxe_icrc_begin(u32 size);
__le32 rxe_icrc_next(bool folding, u32 seed, u16 id, const u8 *packet, u32 size);
void rxe_icrc_end(bool folding);

/*
 * For a FLUSH alone, the kernel's own rxe goes on from the standard @icrc over
 * the transport headers a second time, and drops a FLUSH that does not. We
 * accept both forms.
 */
__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size);

#endif
