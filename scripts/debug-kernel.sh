#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# debug-kernel.sh FRAGMENT LAYER JOBS: in a kernel tree, build that
# configuration, and lay out its modules and headers as Debian would.
set -eu
fragment=$1 layer=$2 jobs=$3

make KCONFIG_ALLCONFIG="$fragment" allnoconfig
if grep '^CONFIG_' "$fragment" | grep -vxFf .config; then
	echo "the options above lack something that they depend on"
	exit 1
fi
make -j"$jobs" bzImage modules
make INSTALL_MOD_PATH="$layer/usr" DEPMOD=true modules_install
release=$(make -s kernelrelease)
make run-command KBUILD_RUN_COMMAND="scripts/package/install-extmod-build \
	$layer/usr/src/linux-headers-$release"
ln -sfn "$layer/usr/src/linux-headers-$release" \
	"$layer/usr/lib/modules/$release/build"
