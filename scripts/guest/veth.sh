#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Put rxe0 and rxe1 on the ends of a veth pair, and make their packets cross
# it: an address counts as local only for a packet that has arrived, or that
# is sent from the same address.
set -eu
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local

route() { # NETDEV ITS-ADDRESS OTHER-ADDRESS SUFFIX
	echo "address add $2$4 dev $1"
	echo "rule add pref 10 iif $1 lookup local"
	echo "rule add pref 10 from $2 to $2 lookup local"
	echo "route add $3 dev $1 src $2 table 10"
}

family() { # FLAG ADDRESS0 ADDRESS1 SUFFIX
	{
		route veth0 "$2" "$3" "$4"
		route veth1 "$3" "$2" "$4"
		echo "rule add pref 20 lookup 10"
		echo "rule add pref 30 lookup local"
		echo "rule del pref 0"
	} | ip "$1" -batch -
}

ip -batch - <<EOF
link add veth0 address 02:00:00:00:00:01 type veth peer name veth1 address 02:00:00:00:00:02
link set veth0 up
link set veth1 up
EOF
family -4 192.0.2.1 192.0.2.2 /24
family -6 2001:db8::1 2001:db8::2 '/64 nodad'
rdma link add rxe0 type rxe netdev veth0
rdma link add rxe1 type rxe netdev veth1
