#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# rdma-core.sh OUT: on Debian 12, build packages of Debian 13's rdma-core, which
# can post a FLUSH. The source comes from this machine's Debian mirror, or from
# RXE_MIRROR.
set -eu
out=$(realpath -m "$1")
work=$out/work
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# Its own list is longer, for pyverbs and for the man pages that the tarball has ready.
needed="build-essential cmake debhelper dh-python libnl-3-dev libnl-route-3-dev libsystemd-dev \
libudev-dev ninja-build pkgconf python3-docutils"

fail() {
	echo "rdma-core: $*" >&2
	exit 1
}

apt_apart() { # from the machine's own sources and lists
	apt-get -q -oDir::State="$work" -oDir::Cache="$work" -oDir::Etc::SourceList="$work/list" \
		-oDir::Etc::SourceParts=/dev/null -oAPT::Sandbox::User=root "$@"
}

grep -qx VERSION_CODENAME=bookworm /etc/os-release ||
	fail "this is for Debian 12; later releases can post a FLUSH as they are"
dpkg-checkbuilddeps -d "$(echo "$needed" | tr ' ' ,)" "$(dirname "$0")/../debian/control" ||
	fail "first run: sudo apt install $needed"
# shellcheck disable=SC2016
mirror=${RXE_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n1)}
[ "$mirror" ] || fail "apt knows no Debian mirror: run 'apt-get update', or set RXE_MIRROR"

rm -rf "$work" "$out"/*.deb
mkdir -p "$work/lists/partial" "$work/source"
cd "$work"
echo "deb-src [signed-by=$keyring] $mirror trixie main" >list
apt_apart update --error-on=any
# Upstream's own debian/, since Debian 13's needs a newer dpkg and renames librdmacm1.
apt_apart source --download-only --tar-only rdma-core
tar -xf rdma-core_*.orig.tar.* -C source --strip-components=1 --no-same-owner
cd source
# A lower version than Debian 13's, so that an upgrade to it replaces these.
sed -i '1s/)/~deb12)/' debian/changelog
EXTRA_CMAKE_FLAGS=-DNO_PYVERBS=1 DEB_BUILD_OPTIONS=noautodbgsym \
	dpkg-buildpackage --build=binary --no-sign --no-check-builddeps
rm "$work"/python3-pyverbs_*.deb # It is empty.
mv "$work"/*.deb "$out"
rm -rf "$work"
echo "rdma-core: now run: sudo apt install --only-upgrade $out/*.deb"
