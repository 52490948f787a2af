#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# series.sh KDIR OUT: apply drivers/infiniband/core/*.patch to Debian's source
# of the kernel at KDIR, and build OUT/ib_uverbs.ko and OUT/ib_cm.ko.
# SOURCE may name that source, as a tarball or a tree, and PATCHES another
# directory of patches.
set -eu
kdir=$(realpath "$1")
out=$(realpath -m "$2")
patches=${PATCHES:-$(dirname "$0")/../drivers/infiniband/core}
tree=$out/linux
core=$tree/drivers/infiniband/core
parts="drivers/infiniband/core include/rdma include/uapi/rdma"

fail() {
	echo "series: $*" >&2
	exit 1
}

unpack() { # TARBALL
	# shellcheck disable=SC2046,SC2086
	tar -xJf "$1" -C "$tree" --strip-components=1 --no-same-owner \
		$(printf 'linux-source-6.1/%s ' $parts)
}

fetch() {
	version=$(sed -n 's/.* Debian \([^ ]*\) .*/\1/p' "$kdir/include/generated/utsversion.h")
	[ "$version" ] || fail "$kdir is not Debian's kernel; name its source with SOURCE="
	if [ "$(dpkg-query -Wf '${Version}' linux-source-6.1 2>/dev/null)" = "$version" ]; then
		unpack /usr/src/linux-source-6.1.tar.xz
		return
	fi
	(cd "$tree" && apt-get download "linux-source-6.1=$version") ||
		fail "apt has no linux-source-6.1 $version: upgrade the kernel, or set SOURCE="
	dpkg-deb --fsys-tarfile "$tree"/*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz | unpack -
	rm "$tree"/*.deb
}

exports() { # Module.symvers
	awk '$3 ~ /\/ib_(uverbs|cm)$/ { print $2, $1 }' "$1"
}

grep -qs '"6\.1[."-]' "$kdir/include/generated/utsrelease.h" ||
	fail "$kdir does not hold the headers of 6.1; later kernels need no series"
rm -rf "$tree" "$out/ib_uverbs.ko" "$out/ib_cm.ko"
mkdir -p "$tree"
if [ -d "${SOURCE:-}" ]; then
	# shellcheck disable=SC2086
	tar -cC "$SOURCE" $parts | tar -xC "$tree"
elif [ "${SOURCE:-}" ]; then
	unpack "$SOURCE"
else
	fetch
fi
for patch in "$patches"/*.patch; do
	[ "${patch##*/}" = 0000-cover-letter.patch ] || patch -sp1 -F0 -d "$tree" <"$patch"
done

# NOSTDINC_FLAGS comes before the kernel's own include path.
make -s -j"${JOBS:-$(nproc)}" -C "$kdir" M="$core" CONFIG_DEBUG_INFO_BTF_MODULES= \
	NOSTDINC_FLAGS="-nostdinc -I$tree/include -I$tree/include/uapi" ib_uverbs.ko ib_cm.ko

exports "$kdir/Module.symvers" >"$tree/old-exports"
exports "$core/Module.symvers" >"$tree/new-exports"
[ -s "$tree/old-exports" ] || fail "this kernel's ib_uverbs and ib_cm are not modules"
if grep -vxFf "$tree/new-exports" "$tree/old-exports" >&2; then
	fail "the symbols above lost their CRCs, so other RDMA modules would not load"
fi
cp "$core/ib_uverbs.ko" "$core/ib_cm.ko" "$out"
echo "series: built ib_uverbs.ko and ib_cm.ko; $(wc -l <"$tree/old-exports") exports keep their CRCs"
