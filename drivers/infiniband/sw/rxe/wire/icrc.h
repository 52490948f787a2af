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

/* What the ICRC covers before the BTH: eight bytes for InfiniBand's LRH, and the envelope. */
union rxe_icrc_prefix {
	struct {
		u8 unused[sizeof(struct ipv6hdr) - sizeof(struct iphdr)];
		u8 lrh[8];
		struct iphdr ip;
		struct udphdr udp;
	} v4;
	struct {
		u8 lrh[8];
		struct ipv6hdr ip;
		struct udphdr udp;
	} v6;
};

#define RXE_ICRC_HEADROOM sizeof(union rxe_icrc_prefix)

/* What the ICRCs of equal packets under one envelope have in common. */
struct rxe_icrc {
	union rxe_icrc_prefix prefix;
	u32 size;
	u16 first_id;
	bool is_v4;
};

/* @size includes the ICRC itself. A batch's envelope has the wrong lengths: they are ignored. */
void rxe_icrc_prepare(struct rxe_icrc *icrc, const union rxe_envelope *env, u32 size);

/*
 * The ICRC of the packet whose IPv4 ID is @id_step above the envelope's. To be one
 * run of bytes, it borrows the BTH and the headroom before it, and restores them.
 */
__le32 rxe_icrc_of(const struct rxe_icrc *icrc, u16 id_step, u8 *packet);

/*
 * For a FLUSH alone, the kernel's own rxe goes on from the standard @icrc over
 * the transport headers a second time, and drops a FLUSH that does not. We
 * accept both forms.
 */
__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size);

#endif
