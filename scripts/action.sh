#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# What action.yml runs. Its inputs are INPUT_MODE, INPUT_NETDEV and INPUT_MODULE_ARGS.
set -euf
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin
release=$(uname -r)

fail() {
	echo "::error title=rxe-flush::$*"
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() { # NAME...
	missing=
	for name; do
		dpkg-query -Wf '${db:Status-Status}\n' "$name" 2>/dev/null | grep -qx installed ||
			missing="$missing $name"
	done
	[ "$missing" ] || return 0
	as_root apt-get update
	# shellcheck disable=SC2086
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
		$missing || fail "cannot install$missing"
}

driver() {
	install_packages ethtool gcc ibverbs-providers iproute2 kmod make
	netdev=${INPUT_NETDEV:-$(ip route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')}
	[ "$netdev" ] || fail "there is no default route; name an interface with the input netdev"
	[ -e "/sys/class/net/$netdev" ] || fail "there is no interface '$netdev'"
	address=$(ip -o address show dev "$netdev" scope global |
		sed -n '1s/.* inet6\{0,1\} \([^ /]*\).*/\1/p')
	[ "$address" ] || fail "$netdev has no address"

	[ -e "/lib/modules/$release/build/Makefile" ] || install_packages "linux-headers-$release"
	# Ubuntu may keep the RDMA core in a package of its own.
	modinfo rdma_ucm >/dev/null 2>&1 || install_packages "linux-modules-extra-$release"
	make -s -j"$(nproc)" modules CONFIG_DEBUG_INFO_BTF_MODULES= ||
		fail "cannot build the driver for $release; 'mode: vm' brings its own kernel"
	# shellcheck disable=SC2086
	as_root scripts/load.sh ${INPUT_MODULE_ARGS-} >/dev/null ||
		fail "cannot load the driver; 'mode: vm' needs no module on the runner"
	as_root rdma link add rxe0 type rxe netdev "$netdev"
	# Linux leaves this off for virtio, and some interfaces lack it.
	as_root ethtool -K "$netdev" tx-udp-segmentation on >/dev/null 2>&1 || :
	rdma link show rxe0/1
	printf '%s\n' device=rxe0 "address=$address" >>"$GITHUB_OUTPUT"
	printf '%s\n' RXE_DEV=rxe0 "RXE_ADDRESS=$address" >>"$GITHUB_ENV"
}

# Ubuntu's apt knows no Debian mirror, but python-apt's templates name Debian's own.
debian_mirror() {
	install_packages python-apt-common >&2
	sed -n '/^BaseURI: /{s///p;q}' /usr/share/python-apt/templates/Debian.info
}

vm() {
	[ "$(uname -m)" = x86_64 ] || fail "rxe-vm needs an x86-64 runner; use 'mode: driver'"
	install_packages ibverbs-providers python3
	if [ -e /dev/kvm ] && [ ! -w /dev/kvm ]; then
		as_root chown "$(id -u)" /dev/kvm
	fi
	# The driver is built in a user namespace, which Ubuntu denies to ordinary users.
	if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
		as_root sysctl -q kernel.apparmor_restrict_unprivileged_userns=0
	fi
	if [ -z "${RXE_MIRROR-}" ] && ! grep -qx ID=debian /etc/os-release; then
		mirror=$(debian_mirror)
		echo "RXE_MIRROR=$mirror" >>"$GITHUB_ENV"
	fi
	# A folder of their own keeps our other scripts and modules off the user's paths.
	folder=$RUNNER_TEMP/rxe-vm
	mkdir -p "$folder"
	ln -sf "$PWD/scripts/rxe-vm" "$PWD/scripts/rxe_vm" "$folder"
	echo "$folder" >>"$GITHUB_PATH"
	echo "PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$folder" >>"$GITHUB_ENV"
}

case $(echo "${INPUT_MODE:-driver}" | tr '[:upper:]' '[:lower:]') in
driver) driver ;;
vm) vm ;;
*) fail "mode must be driver or vm, not '$INPUT_MODE'" ;;
esac
