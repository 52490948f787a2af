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

/*
 * The ICRC of the @size bytes at @packet, of which it is itself the last four.
 * The packets of a batch share one envelope, so its lengths are taken from
 * @size, and @id_step is added to its IPv4 ID.
 */
__le32 rxe_icrc(const union rxe_envelope *env, u16 id_step, const u8 *packet, u32 size);

/*
 * For a FLUSH alone, the kernel's own rxe goes on from the standard @icrc over
 * the transport headers a second time, and drops a FLUSH that does not. We
 * accept both forms, and send stock's until the peer fails to answer it.
 */
__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size);

#endif
