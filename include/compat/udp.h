/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
#ifndef RXE_COMPAT_UDP_H
#define RXE_COMPAT_UDP_H

#include <net/udp_tunnel.h>
#include <rxe_probes.h>

/*
 * Lets GRO take @sk for every packet to its port, without a lookup. It must be a kernel socket that
 * is bound to all addresses. A namespace has the shortcut only while one socket asks for it. So
 * beside a VXLAN or another UDP tunnel, both that tunnel and we get the ordinary lookup.
 */
static inline void rxe_set_gro_shortcut(struct sock *sk, bool on)
{
#ifdef RXE_HAVE_GRO_SHORTCUT
	udp_tunnel_update_gro_lookup(sock_net(sk), sk, on);
#endif
}

#endif
