# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The tests that need more kinds of memory than one NVDIMM, and power cuts under DAX files."""

import re
from pathlib import Path
from random import Random

import pytest

from harness.guest import Guest, Pmem
from harness.host import echo

SELFTESTS = "tools/testing/selftests/rxe"
SMALL = 64 << 20
FITS_XFS = 320 << 20
# Emulated persistent memory twice, and RAM of the type that firmware sets aside for volatile DAX.
# Each is a whole memory section: in one shared with RAM, 6.1 miscounts pins of huge DAX pages.
MEMORY_MAP = ["memmap=128M!1024M", "memmap=128M!1280M", "memmap=128M%1536M-1+0xefffffff"]
VOLATILE_DAX = """modprobe dax_hmem &&
find /sys/devices/platform/hmem* -name 'dax*.0' -prune -printf %f \\
    >/sys/bus/dax/drivers/device_dax/new_id"""


def make_disk(guest: Guest, dax_path: str) -> str:
    """Turn a device-DAX node into a disk for a DAX filesystem."""
    guest.run(["ndctl", "create-namespace", "-f", "-m", "fsdax", "-M", "mem",
               "-e", dax_path.replace("/dev/dax", "namespace")])
    return dax_path.replace("dax", "pmem").removesuffix(".0")


def test_only_memory_that_survives_a_power_cut_is_persistent(tmp_path):
    devices = [Pmem(tmp_path / "nvdimm", SMALL), Pmem(tmp_path / "virtio", SMALL, virtio=True),
               Pmem(tmp_path / "disk", FITS_XFS), Pmem(tmp_path / "virtio-disk", SMALL, True),
               Pmem(tmp_path / "system-ram", 384 << 20)]
    with Guest(pmem=devices, kernel_args=MEMORY_MAP) as guest:
        guest.run(VOLATILE_DAX)
        regions = guest.run(["scripts/guest/dax.sh", str(len(devices) + 2), "nd_e820"]).output
        for path in guest.dax[2].path, guest.dax[3].path, re.findall(r"e820 (\S+)", regions)[0]:
            make_disk(guest, path)
        report = guest.run([f"{SELFTESTS}/run.py", "memory/Lookalike", "memory/RefusedFile",
                            "memory/Ext4", "memory/Xfs*", "memory/Virtio", "memory/Poison",
                            "memory/LostFile*",
                            "oracle/Sparse*", "powercut/OnSpare"],
                           timeout=3600, echo=echo)
        assert "no spare" not in report.output
        guest.check_leaks()


def offset_of(guest, disk):
    """Where the disk begins in its backing file."""
    device = f"/sys/block/{Path(disk).name}/device"
    start, region = guest.run(f"cat {device}/resource {device}/../resource").output.split()
    return int(start, 16) - int(region, 16)


def recover(guest, backing, offset, type_):
    """Replay the journal from outside the machine that wrote it. Gives the file's contents."""
    copy = backing.with_suffix(".file")
    check = {"ext4": "e2fsck -fn", "xfs": "xfs_repair -n"}[type_]
    guest.run(["sh", "-ec", f"""disk=$(losetup --show --find --offset {offset} "$1")
               mount -t {type_} $disk /mnt; cp /mnt/file "$2"; umount /mnt; {check} $disk""",
               "recover", backing, copy])
    return copy.read_bytes()


@pytest.mark.slow
def test_flushed_records_in_sparse_files_survive_a_power_cut(tmp_path):
    setups = ["EXT4:GLOBAL", "EXT4:PERSISTENT", "EXT4_MAP_SYNC:PERSISTENT",
              "EXT4_VIRTIO:PERSISTENT", "XFS:PERSISTENT", "XFS_MAP_SYNC:PERSISTENT"]
    devices = [Pmem(tmp_path / str(i), FITS_XFS if "XFS" in setup else SMALL, "VIRTIO" in setup)
               for i, setup in enumerate(setups)]
    with Guest("writer", pmem=devices) as guest:
        disks = [make_disk(guest, dax.path) for dax in guest.dax]
        offsets = [offset_of(guest, disk) for disk in disks]
        writer = guest.spawn(["env", "-C", SELFTESTS, "python3", "-m", "memory.file_writer",
                              *map(":".join, zip(setups, disks))])
        writer.wait_for(r"^flushed 40 ", timeout=900)
    count, size, stride = map(int, re.findall(r"flushed (\d+) of (\d+) bytes every (\d+)\n",
                                              writer.output)[-1])
    lost = {}
    with Guest("reader", driver=None) as reader:
        reader.run("modprobe -a loop xfs")
        for setup, device, offset in zip(setups, devices, offsets):
            contents = recover(reader, device.file, offset, "xfs" if "XFS" in setup else "ext4")
            lost[setup] = sum(contents[n * stride:n * stride + size] != Random(n).randbytes(size)
                              for n in range(count))
    echo(f"records lost, of {count}: {lost}\n")
    assert lost.pop("EXT4:GLOBAL") > 0, "this power cut loses nothing, so it shows nothing"
    assert lost == dict.fromkeys(lost, 0)


@pytest.mark.slow
def test_the_limits_hold_in_a_small_guest_with_large_packets(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", SMALL)], memory_mib=512) as guest:
        guest.run("ip link set veth0 mtu 9000 && ip link set veth1 mtu 9000")
        guest.run([f"{SELFTESTS}/run.py", "faults/FrozenFile", "faults/PageTable"],
                  timeout=3600, echo=echo)
