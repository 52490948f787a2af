#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# rxe-link add|delete NETDEV: what rxe-link@.service runs. Either may be repeated.
set -eu
netdev=${2-}
name=rxe_$netdev

has_link() {
	grep -qsxF -- "$netdev" /sys/class/infiniband/*/parent
}

case $#:${1-} in
2:add)
	modprobe -a rdma_rxe ib_uverbs rdma_ucm
	has_link || rdma link add "$name" type rxe netdev "$netdev"
	# Linux leaves this off for virtio. The link works without it, and without ethtool.
	ethtool -K "$netdev" tx-udp-segmentation on >/dev/null 2>&1 || :
	;;
2:delete)
	# A link of another name is somebody else's. Ours goes by itself if the netdev does.
	[ ! -e "/sys/class/infiniband/$name" ] || rdma link delete "$name" || ! has_link
	;;
*)
	echo "usage: ${0##*/} add|delete NETDEV" >&2
	exit 2
	;;
esac
