#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# pair.sh NETDEV0 NETDEV1: put rxe0 and rxe1 on the two ends of a link, in place of
# any that exist. veth.sh has set the rules that make their packets cross it.
set -eu
if [ -e /sys/class/infiniband/rxe0 ]; then
	rdma link delete rxe0
	rdma link delete rxe1
	ip -4 address flush to 192.0.2.0/24
	ip -6 address flush to 2001:db8::/64
	ip -4 route flush table 10
	# A netdev may return under another name.
	ip -4 rule flush pref 11
	ip -6 rule flush pref 11
fi

# A netdev that goes down loses its routes, and these must come back with it. IPv4
# keeps a route that has another next hop; `anchor` has no carrier, so it is never used.
end4() { # NETDEV ITS-ADDRESS OTHER-ADDRESS
	echo "link set $1 up"
	echo "address add $2/24 dev $1"
	echo "rule add pref 11 iif $1 lookup local"
	echo "route add $3 src $2 table 10 nexthop dev $1 nexthop dev anchor"
}

# IPv6 makes the route to an address's peer anew, in the main table.
end6() { # NETDEV ITS-ADDRESS OTHER-ADDRESS
	echo 1 >"/proc/sys/net/ipv6/conf/$1/keep_addr_on_down"
	echo 1 >"/proc/sys/net/ipv6/conf/$1/use_oif_addrs_only"
	echo "address add $2 peer $3/64 dev $1 nodad"
	echo "rule add pref 11 iif $1 lookup local"
}

{ end4 "$1" 192.0.2.1 192.0.2.2; end4 "$2" 192.0.2.2 192.0.2.1; } | ip -4 -batch -
{ end6 "$1" 2001:db8::1 2001:db8::2; end6 "$2" 2001:db8::2 2001:db8::1; } | ip -6 -batch -
rdma link add rxe0 type rxe netdev "$1"
rdma link add rxe1 type rxe netdev "$2"
