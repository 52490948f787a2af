#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# install.sh ACTION: the installing targets of the Makefile, which exports
# DESTDIR, PREFIX and RELEASE.
set -eu
PATH=$PATH:/usr/sbin:/sbin
updates=$DESTDIR/lib/modules/$RELEASE/updates/rxe-flush
vm_tree=$DESTDIR$PREFIX/share/rxe-vm
vm_link=$DESTDIR$PREFIX/bin/rxe-vm
vm_page=$DESTDIR$PREFIX/share/man/man1/rxe-vm.1
manifest=$DESTDIR$PREFIX/share/rxe-flush/installed-files

index_modules() {
	[ "$DESTDIR" ] || depmod "$1"
}

is_live() {
	[ -z "$DESTDIR" ] && [ "$(id -u)" = 0 ]
}

tell_system() {
	ldconfig
	[ ! -d /run/systemd/system ] || systemctl daemon-reload
	if [ -S /run/udev/control ]; then
		udevadm control --reload
		udevadm trigger --subsystem-match=dax
		udevadm trigger --action=add --subsystem-match=block --sysname-match='nbd*'
	fi
}

module() {
	install -Dm644 -t "$updates" rdma_rxe.ko
	if [ -e "build/series/$RELEASE/ib_cm.ko" ]; then
		install -m644 -t "$updates" "build/series/$RELEASE"/*.ko
	fi
	index_modules "$RELEASE"
	echo "installed in $updates; if rdma_rxe is loaded, unload it or reboot"
}

# nbdkit finds a plugin by its name in one folder only, whatever our prefix is.
link_nbdkit_plugin() {
	plugin=$(grep '/nbdkit-rflush-plugin\.so$' build/release/install_manifest.txt) || return 0
	link=$(pkg-config --variable=plugindir nbdkit)/${plugin##*/}
	[ -L "$link" ] || [ ! -e "$link" ] || return 0
	mkdir -p "${link%/*}"
	ln -sf "$plugin" "$link"
	echo "$link" >>"$manifest"
}

# The list includes what earlier versions installed, so that it goes too.
tools() {
	cmake --install build/release
	mkdir -p "${manifest%/*}"
	touch "$manifest"
	sort -u -o "$manifest" "$manifest" build/release/install_manifest.txt
	is_live || return 0
	link_nbdkit_plugin
	if command -v systemd-sysusers >/dev/null; then
		systemd-sysusers "$PREFIX/lib/sysusers.d/rflush.conf"
	fi
	tell_system
}

copy_sources() { # TREE PATH...
	tree=$1
	shift
	mkdir -p "$tree"
	tar -c --exclude='*.o' --exclude='.*' --exclude=dkms.conf --exclude=__pycache__ "$@" |
		tar -xC "$tree" --no-same-owner
}

# It builds the driver for its guests' kernels, so it takes the sources along.
vm() {
	rm -rf "$vm_tree"
	copy_sources "$vm_tree" Kbuild drivers/infiniband include/compat uapi scripts/rxe-vm \
		scripts/rxe_vm scripts/harness scripts/guest scripts/kit-packages.txt scripts/series.sh
	install -Dm644 scripts/rxe-vm.1 "$vm_page"
	mkdir -p "${vm_link%/*}"
	ln -sf ../share/rxe-vm/scripts/rxe-vm "$vm_link"
}

dkms_tree() { # DKMS.CONF PATH...
	tree=$DESTDIR/usr/src/$(sed -n 's/^PACKAGE_\(NAME\|VERSION\)="\(.*\)"/\2/p' "$1" | paste -sd-)
	install -Dm644 -t "$tree" "$1"
	shift
	copy_sources "$tree" "$@"
}

dkms_sources() {
	dkms_tree dkms.conf Kbuild drivers/infiniband/sw include/compat uapi
	dkms_tree drivers/infiniband/core/dkms.conf drivers/infiniband/core scripts/series.sh
}

uninstall() {
	for folder in "$DESTDIR"/lib/modules/*/updates/rxe-flush; do
		[ -d "$folder" ] || continue
		rm -rv "$folder"
		index_modules "$(basename "${folder%/updates/*}")"
	done
	[ ! -d "$vm_tree" ] || rm -rf "$vm_tree" "$vm_link" "$vm_page"
	[ -e "$manifest" ] || return 0
	if is_live && [ -d /run/systemd/system ] && grep -q '^/usr/local/lib/systemd/' "$manifest"; then
		systemctl stop 'rflush-server@*.service'
	fi
	while IFS= read -r file; do
		rm -fv "$DESTDIR$file"
		case $file in
		*/rflush/*) rmdir --ignore-fail-on-non-empty "$DESTDIR${file%/*}" || : ;;
		esac
	done <"$manifest"
	rm -r "${manifest%/*}"
	is_live || return 0
	tell_system
}

"$1"
