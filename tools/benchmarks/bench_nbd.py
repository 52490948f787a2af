# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Synchronous writes to a remote disk: our nbdkit plugin, nbdkit's file plugin, and NVMe-oF."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench_links import VM
from benchmarks.bench_rows import CountingGuest, Figures, can_bridge, counting_guest
from harness.guest import Guest
from harness.host import BUILD, say
from scenarios.storage.memory import make_disk

MEDIA = {"NVDIMM": "-o dax=always", "disk": ""}
# fio's options.
WORKS = {"`O_DSYNC`": "--sync=dsync",
         "`O_DSYNC`, 16 in flight": "--sync=dsync --iodepth=16",
         "`fdatasync` after each": "--fdatasync=1",
         "`fdatasync` after 32": "--fdatasync=32"}
WAYS = {"rflush": "rflush plugin", "file": "File plugin, TCP", "tcp": "NVMe, TCP",
        "rdma": "NVMe, rxe-flush"}
_NQN = "nqn.2014-08.org.nvmexpress:uuid:0b1f6c52-7a3e-4d19-8c44-5e2d9a7f3b60"
_FEW, _MANY = 64, 4096


def name(medium: str, work: str) -> str:
    return f"nbd {medium} {work}"


def _cost(guest: CountingGuest, device: str, options: str) -> float:
    """Instructions per write."""
    def write(count: int) -> None:
        guest.run(f"fio --name=bench --filename={device} --direct=1 --ioengine=libaio "
                  f"--rw=randwrite --bs=4k --io_size={4 * count}k {options} --output=/dev/null "
                  "--clocksource=clock_gettime", timeout=1800)

    write(_FEW)  # loads the program
    return guest.counter.per_operation(write, _FEW, _MANY)


# Each of the next three attaches /mnt/file as a block device, and gives that device's name.
@contextlib.contextmanager
def _nbdkit(guest: Guest, plugin: str, address: str) -> Iterator[str]:
    nbdkit = guest.spawn(f"rm -f /run/nbd*; exec nbdkit -f -P /run/nbd.pid {plugin}")
    guest.run(f"until rm /run/nbd.pid; do sleep 0.1; done; nbd-client {address} /dev/nbd0")
    guest.run("echo none >/sys/block/nbd0/queue/scheduler")  # as the plugin's udev rule does
    yield "/dev/nbd0"
    guest.run("nbd-client -d /dev/nbd0")
    nbdkit.kill()
    nbdkit.wait(check=False)


@contextlib.contextmanager
def _rflush(guest: Guest) -> Iterator[str]:
    server = guest.spawn("exec rdma_flush_server -s 192.0.2.2 -m /mnt/file --persistent")
    server.wait_for("listening")
    with _nbdkit(guest, "-U /run/nbd rflush 192.0.2.2 torn-sectors=true",
                 "-unix /run/nbd") as device:
        # The first write to a page of the server's mapping faults it in.
        guest.run(f"dd if=/dev/zero of={device} bs=1M count=16 oflag=direct conv=fsync")
        yield device
    server.kill()
    server.wait(check=False)


@contextlib.contextmanager
def _nvme(guest: Guest, transport: str) -> Iterator[str]:
    target = f"cd /sys/kernel/config/nvmet; disk=subsystems/{_NQN}; port=ports/1"
    guest.run(["sh", "-ec", f"""modprobe -a nvmet_{transport} nvme_{transport}
        mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
        {target}
        mkdir $disk $disk/namespaces/1 $port
        echo 1 >$disk/attr_allow_any_host
        printf /mnt/file >$disk/namespaces/1/device_path
        echo 1 >$disk/namespaces/1/buffered_io
        echo 1 >$disk/namespaces/1/enable
        echo {transport} >$port/addr_trtype
        echo ipv4 >$port/addr_adrfam
        echo 192.0.2.2 >$port/addr_traddr
        echo 4420 >$port/addr_trsvcid
        ln -s "$PWD/$disk" $port/subsystems/
        nvme connect -t {transport} -a 192.0.2.2 -s 4420 -n {_NQN}
        until test -b /dev/nvme0n1; do sleep 0.1; done"""])
    yield "/dev/nvme0n1"
    guest.run(["sh", "-ec", f"""nvme disconnect -n {_NQN}; {target}
        rm $port/$disk; rmdir $port $disk/namespaces/1 $disk"""])


def _attached(guest: Guest, way: str) -> contextlib.AbstractContextManager[str]:
    if way == "file":
        return _nbdkit(guest, "-i 192.0.2.2 file /mnt/file", "192.0.2.2")
    return _rflush(guest) if way == "rflush" else _nvme(guest, way)


def measure(kernel: str) -> Iterator[tuple[str, Figures]]:
    if not can_bridge():
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, counting_guest(
            kernel, "ours", [VM], disk=Path(scratch, "disk")) as guest:
        VM.plug_in(guest)
        guest.pin()
        guest.run("modprobe nbd nbds_max=1")
        for medium, disk in zip(MEDIA, (make_disk(guest, guest.dax[0].path), "$RXE_DISK")):
            guest.run(f"mkfs.ext4 -qF -b4096 {disk} 48M && mount {MEDIA[medium]} {disk} /mnt && "
                      "dd if=/dev/zero of=/mnt/file bs=4K count=4K conv=fsync")
            figures: dict[str, Figures] = {work: {} for work in WORKS}
            # Linux's NVMe target fails writes to this DAX file.
            for way in (one for one in WAYS if medium == "disk" or one in ("rflush", "file")):
                with _attached(guest, way) as device:
                    for work, options in WORKS.items():
                        figures[work][way] = _cost(guest, device, options)
            for work, costs in figures.items():
                say(f"{kernel} {name(medium, work):36} "
                    + "; ".join(f"{WAYS[way]} {cost:,.0f}" for way, cost in costs.items()))
                yield name(medium, work), costs
            guest.run("umount /mnt")
