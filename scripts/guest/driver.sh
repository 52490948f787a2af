#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# driver.sh OPTIONS [MODULE.ko...]: load RDMA, with these modules in place of
# the kernel's own. They overwrite them, since depmod is slow under emulation.
set -eu
options=$1
shift
mkdir -p /etc/modprobe.d
echo "${options:+options rdma_rxe $options}" >/etc/modprobe.d/rxe.conf
for module; do
	name=${module##*/}
	if own=$(modinfo -n "${name%.ko}" 2>/dev/null); then
		if [ ! -f "$own" ]; then
			echo "cannot replace ${name%.ko}, which is built into this kernel" >&2
			exit 1
		fi
		cp "$module" "$own"
	else
		cp "$module" "/lib/modules/$(uname -r)/kernel"
		depmod
	fi
	if [ "$name" = rdma_rxe.ko ]; then
		echo "softdep rdma_rxe pre: $(modinfo -F depends "$module" | tr , ' ')" \
			>>/etc/modprobe.d/rxe.conf
	fi
done
modprobe -a ib_uverbs rdma_ucm rdma_rxe
