# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Synchronous writes to /dev/nbd0: through our nbdkit plugin, and its file plugin over TCP."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_links import LINKS
from benchmarks.bench_rows import Figures, nvdimm
from harness.guest import Guest
from harness.host import BUILD, say
from scenarios.storage.memory import make_disk

LINK = next(link for link in LINKS if link.name == "virtio")
MEDIA = {"NVDIMM": "-o dax=always", "disk": ""}
# fio's options, and our plugin's parameters.
WORKS = {"`O_DSYNC`": ("--sync=dsync", ""),
         "`O_DSYNC`, 16 in flight": ("--sync=dsync --iodepth=16", ""),
         "`fdatasync` after each": ("--fdatasync=1", ""),
         "`fdatasync` after 32": ("--fdatasync=32", ""),
         "the same, `selectivity=region`": ("--fdatasync=32", "selectivity=region")}
_WARM_UP, _COUNT = 64, 2048
# Seconds since the boot that were not idle.
_BUSY = "awk 'NR == 1 {up = $1} NR == 2 {print up - ($5 + $6) / 100}' /proc/uptime /proc/stat"


def name(medium: str, work: str) -> str:
    return f"nbd {medium} {work}"


def _instructions(guest: Guest, options: str, count: int) -> float:
    before, after = map(float, guest.run(
        f"{_BUSY} && fio --name=bench --filename=/dev/nbd0 --direct=1 --ioengine=libaio "
        f"--rw=randwrite --bs=4k --io_size={4 * count}k {options} --output=/dev/null "
        f"--clocksource=clock_gettime && {_BUSY}", timeout=1800).output.split())
    return (after - before) * 1e9


def _cost(guest: Guest, plugin: str, address: str, options: str) -> float:
    """Instructions per write. The difference of two runs leaves out fio's start."""
    nbdkit = guest.spawn(f"rm -f /run/nbd*; exec nbdkit -f -P /run/nbd.pid {plugin}")
    guest.run(f"until rm /run/nbd.pid; do sleep 0.1; done; nbd-client {address} /dev/nbd0")
    _, few, many = (_instructions(guest, options, count)
                    for count in (_WARM_UP, _WARM_UP, _WARM_UP + _COUNT))
    guest.run("nbd-client -d /dev/nbd0")
    nbdkit.kill()
    nbdkit.wait(check=False)
    return (many - few) / _COUNT


def measure(kernel: str) -> Iterator[tuple[str, Figures]]:
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, nvdimm() as pmem, Guest(
            "bench", kernel=kernel, icount=True, waits=True, pmem=pmem,
            disks=[Path(scratch, "disk")], module_args=["disk_flush=1"],
            qemu_args=LINK.qemu_args()) as guest:
        LINK.plug_in(guest)
        guest.run("modprobe nbd nbds_max=1")
        for medium, disk in zip(MEDIA, (make_disk(guest, guest.dax[0].path), "$RXE_DISK")):
            guest.run(f"mkfs.ext4 -qF -b4096 {disk} 48M && mount {MEDIA[medium]} {disk} /mnt && "
                      "dd if=/dev/zero of=/mnt/file bs=4K count=4K conv=fsync")
            figures = {work: {"file": _cost(guest, "-i 192.0.2.2 file /mnt/file", "192.0.2.2", fio)}
                       for work, (fio, _) in WORKS.items()}
            server = guest.spawn("exec rdma_flush_server -s 192.0.2.2 -m /mnt/file --persistent")
            server.wait_for("listening")
            # The first write to a page of the server's mapping faults it in.
            guest.run("nbdkit -U - rflush 192.0.2.2 torn-sectors=true --run "
                      "'head -c 16M /dev/zero | nbdcopy --sparse=0 - \"$uri\"'")
            for work, (fio, parameters) in WORKS.items():
                both = figures[work]
                both["rflush"] = _cost(guest, "-U /run/nbd rflush 192.0.2.2 torn-sectors=true "
                                       + parameters, "-unix /run/nbd", fio)
                say(f"{kernel} {name(medium, work):42} {both['rflush']:9,.0f}; "
                    f"the file plugin {both['file']:9,.0f}")
                yield name(medium, work), both
            server.kill()
            server.wait(check=False)
            guest.run("umount /mnt")
