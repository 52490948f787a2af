# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# shellcheck shell=dash disable=SC2034,SC2154
# Part of init, for a guest whose root is a folder of the host. Changes to that root stay in
# memory. The kit, which init has mounted at /root, moves to $kit. Ends in the new root.
kit=/run/rxe-vm
libraries=$kit/usr/lib/x86_64-linux-gnu
python="$libraries/ld-linux-x86-64.so.2 --library-path $libraries $kit/usr/bin/python3"

mkdir -p /lower /changes /merged /root/build
mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro root /lower
mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro build /root/build
mount -t tmpfs changes /changes
mkdir -m 755 /changes/upper /changes/work
mount -t overlay -o lowerdir=/lower,upperdir=/changes/upper,workdir=/changes/work root /merged
cd /merged || exit
mkdir -p dev proc sys run tmp etc/modprobe.d usr/lib/modules lib/modules
mount -t tmpfs -o mode=755 run run
mkdir ".$kit"
mount --move /root ".$kit"
[ -L lib ] || mount --bind ".$kit/kernel/usr/lib/modules" lib/modules

# The host's rules for modules are meant for another kernel.
mount -t tmpfs -o mode=755 rules etc/modprobe.d
echo $kit/tools/modprobe >/proc/sys/kernel/modprobe
hostname "$rxe_node"
# Commands run as root, and git would not trust the files of the user who started them.
printf '\n[safe]\n\tdirectory = *\n' 2>/dev/null >>etc/gitconfig || :
