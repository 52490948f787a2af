#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# For `make shell`: put ext4 on $RXE_DISK, at /mnt/disk, and let FLUSH use disks
# unless the module was told otherwise.
set -eu
mkfs.ext4 -qF -E nodiscard,lazy_journal_init=1 "$RXE_DISK"
mkdir -p /mnt/disk
mount "$RXE_DISK" /mnt/disk
parameter=/sys/module/rdma_rxe/parameters/disk_flush
if [ -e $parameter ] && ! grep -q disk_flush /etc/modprobe.d/rxe.conf; then
	echo Y >$parameter
fi
