#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# systemd.sh DISK: the rest of init, for a guest that boots like a real machine.
# systemd is process 1, and changes to the root are kept on DISK, an ext4.
set -eu
mkdir -p /changes /merged
mount -t ext4 -o noatime "$1" /changes
mkdir -p /changes/upper /changes/work
mount -t overlay -o lowerdir=/root:/root/kernel,upperdir=/changes/upper,workdir=/changes/work \
	root /merged
cd /merged
mount --move /root/kernel kernel
mount --move /root/checkout checkout

mount -t tmpfs -o mode=755 run run
units=run/systemd/system
mkdir -p $units/multi-user.target.wants
cat >$units/commands.service <<'UNIT'
[Service]
ExecStart=/usr/bin/python3 -IS /checkout/scripts/guest/commands.py
LimitNOFILE=65536
UNIT
ln -s ../commands.service $units/multi-user.target.wants
# What other tests have brought into the root would only slow an emulated boot.
for unit in getty.target timers.target remote-fs.target nfs-client.target nfs-server.service \
	rpcbind.service rpcbind.socket open-iscsi.service iscsid.socket e2scrub_reap.service \
	cxl-monitor.service ndctl-monitor.service nvmefc-boot-connections.service \
	nvmf-autoconnect.service ldconfig.service systemd-hwdb-update.service \
	systemd-journal-catalog-update.service systemd-firstboot.service; do
	ln -s /dev/null $units/$unit
done
umount /proc
mount --move /dev dev
exec switch_root /merged /usr/lib/systemd/systemd
