# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Media that take a guest of their own, and the library's verdicts without our driver."""

import re

import pytest

from harness.guest import Guest, Pmem
from harness.host import echo
from scenarios.storage.memory import SELFTESTS, SMALL, make_disk


def test_no_flush_succeeds_over_a_known_bad_block(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / name, SMALL) for name in ("first", "spare", "disk")]) as guest:
        make_disk(guest, guest.dax[2].path)
        report = guest.run(["env", "RXE_SPOIL_NVDIMMS=1", f"{SELFTESTS}/run.py", "memory/BadBlock"],
                           timeout=900, echo=echo)
        assert "skip:0" in report.output
        guest.check_leaks()


def test_only_sector_mode_keeps_an_nvdimms_sectors_whole(tmp_path):
    with Guest(pmem=[Pmem(tmp_path / "nvdimm", SMALL)], module_args=["disk_flush=1"]) as guest:
        def is_exported(path):
            server = guest.spawn(f"exec rdma_flush_server -s 192.0.2.2 -m {path} --size 1M")
            server.wait_for("listening")
            nbdkit = guest.run("nbdkit -U - rflush 192.0.2.2 --run true", check=False)
            server.kill()
            server.wait(check=False)
            assert not nbdkit.status or "torn-sectors=true" in nbdkit.output, nbdkit.output
            return not nbdkit.status

        def exported_on(disk):
            """The disk itself, a volume on it, and a file without DAX on that volume."""
            verdicts = [is_exported(disk)]
            guest.run(f"modprobe dm_mod && dmsetup create --noudevsync volume "
                      f"--table '0 65536 linear {disk} 0' && dmsetup mknodes")
            verdicts.append(is_exported("/dev/mapper/volume"))
            guest.run("mkfs.ext4 -qF /dev/mapper/volume && mount /dev/mapper/volume /mnt")
            verdicts.append(is_exported("/mnt/file"))
            guest.run("umount /mnt && dmsetup remove --noudevsync --retry volume")
            return verdicts

        assert exported_on(make_disk(guest, guest.dax[0].path)) == [False] * 3
        guest.run("ndctl create-namespace -f -e namespace0.0 -m raw")
        assert not is_exported("/dev/pmem0")
        guest.run("ndctl create-namespace -f -e namespace0.0 -m sector")
        assert exported_on("/dev/pmem0s") == [True] * 3
        advice = guest.run("rflush-doctor").output
        assert "/dev/pmem0s: durable by native FLUSH" in advice and "erases it" not in advice


@pytest.mark.slow
def test_the_library_judges_media_alike_over_stock(tmp_path):
    with Guest(driver="stock", disks=[tmp_path / "disk"]) as guest:
        report = guest.run([f"{SELFTESTS}/run.py", "--stock", "disk/Verdict"],
                           timeout=1800, echo=echo)
        # Debian builds 6.1 without nvme-loop. Every other medium must have been judged.
        lacking = ["this kernel has no nvme-loop"] if guest.kernel == "6.1" else []
        assert re.findall(r"# SKIP (.*)", report.output) == lacking
