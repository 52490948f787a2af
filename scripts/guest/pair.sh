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
	ip -6 route flush table 10
fi

end() { # NETDEV ITS-ADDRESS OTHER-ADDRESS SUFFIX
	echo "link set $1 up"
	echo "address add $2$4 dev $1"
	echo "rule add pref 10 iif $1 lookup local"
	echo "route add $3 dev $1 src $2 table 10"
}

{ end "$1" 192.0.2.1 192.0.2.2 /24; end "$2" 192.0.2.2 192.0.2.1 /24; } | ip -4 -batch -
{
	end "$1" 2001:db8::1 2001:db8::2 '/64 nodad'
	end "$2" 2001:db8::2 2001:db8::1 '/64 nodad'
} | ip -6 -batch -
rdma link add rxe0 type rxe netdev "$1"
rdma link add rxe1 type rxe netdev "$2"
