#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Put rxe0 and rxe1 on the ends of a veth pair, and make their packets cross
# it: an address counts as local only for a packet that has arrived, or that
# is sent from the same address. While the link is down, they go nowhere.
set -eu
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local

rules() { # FLAG ADDRESS0 ADDRESS1 TABLE SUBNET-LENGTH
	ip "$1" -batch - <<-EOF
		rule add pref 10 from $2 to $2 lookup local
		rule add pref 10 from $3 to $3 lookup local
		rule add pref 20 to $2 lookup $4 suppress_prefixlength $5
		rule add pref 20 to $3 lookup $4 suppress_prefixlength $5
		rule add pref 25 to $2 unreachable
		rule add pref 25 to $3 unreachable
		rule add pref 30 lookup local
		rule del pref 0
	EOF
}

ip link add veth0 address 02:00:00:00:00:01 type veth peer name veth1 address 02:00:00:00:00:02
modprobe dummy numdummies=0
ip link add anchor type dummy
echo 1 >/proc/sys/net/ipv4/conf/anchor/ignore_routes_with_linkdown
ip link set anchor addrgenmode none carrier off
ip link set anchor up
rules -4 192.0.2.1 192.0.2.2 10 24
rules -6 2001:db8::1 2001:db8::2 main 64
"${0%/*}/pair.sh" veth0 veth1
