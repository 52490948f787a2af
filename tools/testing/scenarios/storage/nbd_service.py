# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The block device's unit, and a failover to a second machine, as nbd.md has them."""

import shutil
from pathlib import Path

import pytest

from harness import build, kernels, root
from harness.guest import Guest, linked
from harness.host import CHECKOUT, output
from harness.systemd import Machine
from kselftest.waiting import wait_until
from scenarios.docs.manual import MOUNT, block_with, disk

UNIT = "rflush-nbd@wal"
PATIENCE = 300


def run(guest: Guest, script: str) -> str:
    return guest.run(f'set -e; sudo() {{ "$@"; }}\n{script}', PATIENCE).output


def install(machine: Machine, folder: Path) -> None:
    build.tools()
    output(root.inside(["env", f"DESTDIR={folder}", "cmake", "--install", build.TOOLS]))
    shutil.copy(build.module(kernels.DEFAULT), folder)
    run(machine, f"""cd /checkout/{folder.relative_to(CHECKOUT)}
        cp -r usr/local /usr; ldconfig; udevadm control --reload
        modprobe -a rdma_ucm $(modinfo -F depends rdma_rxe.ko | tr , ' '); insmod rdma_rxe.ko
        ip address add {machine.address}/24 dev ens5; ip link set ens5 up
        rdma link add rxe0 type rxe netdev ens5""")


@pytest.mark.slow
@pytest.mark.kernel("6.12")
def test_the_unit_waits_for_its_server_and_fails_once_another_machine_takes_over(
        tmp_path: Path) -> None:
    def script(words: str) -> str:
        return str(block_with("Documentation/storage/nbd.md", words)).replace(
            "192.0.2.2", server.address)

    def show(name: str) -> str:
        return run(first, f"systemctl show -P {name} {UNIT}").strip()

    def journal() -> str:
        return run(first, f"journalctl -b -u {UNIT}")

    machine = Machine("first", tmp_path)
    with linked(Guest("server", cpus=1, disks=disk(tmp_path)), machine,
                Guest("spare", cpus=1)) as (server, first, spare):
        install(machine, tmp_path / "staged")
        start, attach = script("systemctl enable").split("sudo modprobe")
        first.run(f'sudo() {{ "$@"; }}\n{start}', PATIENCE, check=False)
        assert show("ActiveState") == "activating", journal()
        wait_until(lambda: "cannot connect" in journal(), "its complaint", PATIENCE, pause=3)
        server.spawn(f"{MOUNT}; exec rdma_flush_server -s {server.address} -m /mnt/disk/wal "
                     "--size 32M --persistent --allow any").wait_for("listening")
        wait_until(lambda: show("ActiveState") == "active", "the unit", PATIENCE, pause=1)
        run(first, f"modprobe{attach}mkfs.ext4 -q /dev/nbd0; mount /dev/nbd0 /mnt\n"
                   "echo committed | dd of=/mnt/row conv=fsync")
        assert "[none]" in run(first, "cat /sys/block/nbd0/queue/scheduler")

        run(spare, f"modprobe nbd\n{script('force=true')}")
        assert run(spare, "cat /srv/spare/row") == "committed\n"
        wait_until(lambda: show("ActiveState") == "failed", "its failure", PATIENCE, pause=1)
        assert show("ExecMainStatus") == "6"
        assert "this export has ended" in journal()
        assert first.run("echo stale | dd of=/mnt/row conv=fsync", check=False).status != 0
