#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Put rxe0 and rxe1 on the ends of a veth pair, and make their packets cross
# it: an address counts as local only for a packet that has arrived, or that
# is sent from the same address.
set -eu
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local

rules() { # FLAG ADDRESS0 ADDRESS1
	ip "$1" -batch - <<-EOF
		rule add pref 10 from $2 to $2 lookup local
		rule add pref 10 from $3 to $3 lookup local
		rule add pref 20 lookup 10
		rule add pref 30 lookup local
		rule del pref 0
	EOF
}

ip link add veth0 address 02:00:00:00:00:01 type veth peer name veth1 address 02:00:00:00:00:02
rules -4 192.0.2.1 192.0.2.2
rules -6 2001:db8::1 2001:db8::2
"${0%/*}/pair.sh" veth0 veth1
