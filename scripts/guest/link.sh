#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# link.sh IPV4 IPV6: bring up eth0, the link to the other guests.
set -eu
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
modprobe virtio_net
ip -batch - <<EOF
address add $1/24 dev eth0
address add $2/64 dev eth0 nodad
link set eth0 up
EOF
