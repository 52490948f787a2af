#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# dax.sh COUNT MODULE...: make device DAX of the COUNT regions that these
# modules find, unless an earlier boot did. Prints, for each region, its
# physical address, its provider, its node, and the offset of the node's data.
set -eu
count=$1
shift
modprobe -a device_dax dax_pmem nd_pmem "$@"
cd /sys/bus/nd/devices
until set -- region*/namespace_seed && [ -e "$1" ] && [ $# -ge "$count" ]; do
	sleep 0.1
done
for bus in ndbus*; do
	read -r _ <"$bus/wait_probe"
done
for region in region*; do
	id=${region#region}
	[ -e "/dev/dax$id.0" ] || ndctl create-namespace -f -m devdax -M mem \
		-e "namespace$id.0" >/dev/null
	read -r start <"$region/resource"
	read -r data <"/sys/bus/dax/devices/dax$id.0/resource"
	read -r provider <"$region/../provider"
	echo "$((start)) $provider /dev/dax$id.0 $((data - start))"
done
