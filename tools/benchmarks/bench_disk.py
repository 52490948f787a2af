# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A durable write on an ordinary disk: by native FLUSH, and by a request to the server."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_rows import WITH_WARM_UP, CountingGuest, Figures, counting_guest
from harness.host import BUILD, say

MEDIA = {"ext4": "mkfs.ext4 -qF -E lazy_itable_init=0,lazy_journal_init=1 -N 1024",
         "XFS": "mkfs.xfs -qf", "btrfs": "mkfs.btrfs -qf", "block device": ""}
METHODS = {"native": "write-flush", "request": "write-send"}
QPS = 16
# QEMU's disk answers at once, which leaves little to share. The other is a millisecond away.
DELAYED = "/dev/mapper/delayed"
_DELAY = ("modprobe dm_mod && dmsetup create delayed --noudevsync --table "
          '"0 $(blockdev --getsz $RXE_DISK) delay $RXE_DISK 0 1" && dmsetup mknodes')
_FLUSHES = "awk '{print $16}' /sys/block/${RXE_DISK##*/}/stat"


def name(medium: str, method: str) -> str:
    return f"disk {medium} {method}"


def _run(guest: CountingGuest, disk: str, medium: str, method: str, qps: int,
         count: int) -> tuple[float, float]:
    """On a fresh filesystem. Gives instructions per write, and device flushes per round."""
    def write(count: int) -> None:
        guest.run("rflush-bench --json --local -s 192.0.2.2 --source 192.0.2.1 --size 4K "
                  f"--overwrite {'/mnt/file' if MEDIA[medium] else disk} --op {METHODS[method]} "
                  f"--qps {qps} --depth {qps} --count {count} --retransmit-after 1000",
                  timeout=1800)

    if MEDIA[medium]:
        guest.run(f"{MEDIA[medium]} {disk} && mount {disk} /mnt && "
                  "fallocate -l 4M /mnt/file && sync")
    few = 10 * QPS
    write(few)  # loads the program, and allocates the file's blocks
    before = int(guest.run(_FLUSHES).output)
    cost = guest.counter.per_operation(write, few, count)
    flushes = int(guest.run(_FLUSHES).output) - before
    if MEDIA[medium]:
        guest.run("umount /mnt")
    return cost / WITH_WARM_UP, flushes / ((few + count) * WITH_WARM_UP / qps)


def measure(kernel: str) -> Iterator[tuple[str, Figures]]:
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, counting_guest(
            kernel, "ours", disk=Path(scratch, "disk")) as guest:
        for medium, method in itertools.product(MEDIA, METHODS):
            alone, _ = _run(guest, "$RXE_DISK", medium, method, 1, 3200)
            together, flushes = _run(guest, "$RXE_DISK", medium, method, QPS, 3200)
            guest.run(_DELAY)
            _, delayed_flushes = _run(guest, DELAYED, medium, method, QPS, 960)
            guest.run("dmsetup remove --noudevsync delayed")
            say(f"{kernel} {name(medium, method):26} {alone:9,.0f}; {QPS} QPs {together:9,.0f}, "
                f"device flushes a round {flushes:.1f}, or delayed {delayed_flushes:.1f}")
            yield name(medium, method), {"alone": alone, "together": together, "flushes": flushes,
                                         "delayed_flushes": delayed_flushes}
