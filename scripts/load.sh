#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# load.sh [PARAMETER=VALUE...]: load the checkout's rdma_rxe.ko, and the modules
# of `make series` if there are any, without installing them.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

replace() { # FILE [PARAMETER...]
	name=$(modinfo -F name "$1")
	if [ -d "/sys/module/$name" ] && ! rmmod "$name"; then
		echo "cannot replace $name while it is in use; 'lsmod' shows by what" >&2
		exit 1
	fi
	modinfo -F depends "$1" | tr , ' ' | xargs -r modprobe -a
	insmod "$@"
}

# Unloading would delete the links, and whatever runs on them.
if grep -qsx rxe /sys/class/infiniband/*/node_desc; then
	echo "rxe links exist: remove each with 'rdma link del NAME' first" >&2
	exit 1
fi
series=build/series/$(uname -r)
if [ -e "$series/ib_uverbs.ko" ]; then
	modprobe -r rdma_rxe rdma_ucm rdma_cm
	replace "$series/ib_uverbs.ko"
	replace "$series/ib_cm.ko"
fi
replace rdma_rxe.ko "$@"
modprobe -a ib_uverbs rdma_ucm
echo "loaded; now: rdma link add rxe0 type rxe netdev NETDEV"
