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

#define RXE_SEEDS 8

/* What the packets of one flow have in common. It may start as zeros. */
struct rxe_icrc {
	union rxe_envelope flow;	/* an envelope without its variant fields, ID and lengths */
	u32 base;
	/* The latest seed for each of a few opcodes, and what it was made from. */
	struct rxe_seed {
		u64 start;	/* the BTH but for its last word */
		u32 size, value;
	} seeds[RXE_SEEDS];
};

/* Fills the tables, once. */
void rxe_icrc_init(void);

/* Cheap if the last envelope was of the same flow. Its ID and lengths are ignored. */
void rxe_icrc_follow(struct rxe_icrc *icrc, const union rxe_envelope *env);

/* For a packet of that flow with @size bytes in all, and this IPv4 @id. It only reads the packet. */
__le32 rxe_icrc_of(struct rxe_icrc *icrc, u16 id, const u8 *packet, u32 size);

/*
 * The same for many packets of @size bytes, whose BTHs differ from @bth only in the last word. They
 * share a seed and an FPU section. The result of rxe_icrc_begin() is @folding. Up to
 * rxe_icrc_end(), the caller must not sleep.
 */
u32 rxe_icrc_seed(struct rxe_icrc *icrc, const struct rxe_bth *bth, u32 size);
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
