#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# share.sh TAG FOLDER: mount a folder that the host exports, so that changes reach the host.
set -eu
mkdir -p "$2"
/run/rxe-vm/usr/bin/busybox mount -t 9p -o trans=virtio,msize=512000,cache=mmap "$1" "$2"
