# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The table of media. The driver, the library and the doctor must agree on each row."""

import os
import subprocess
import threading
from pathlib import Path

from disk.case import SIZES, SLOT
from disk.verdicts import AS_NOBODY, Refusal, VerdictCase
from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import wait_until
from rig import filesystem
from rig.device import Access
from rig.filesystem import Filesystem, LoopDisk, Setup
from rig.mapping import MIB, Piece
from rig.system import PARAMETERS, setting
from rig.volume import SECTOR, Volume, slice_of

SMALL = 8 * MIB
NVMET = Path("/sys/kernel/config/nvmet")
NQN = "nqn.2014-08.org.example:verdicts"


class Media(VerdictCase):
    """Each method makes a medium, and returns a file or a block device on it."""

    def setUp(self):
        self.disk = machine.disk()
        self.slots = 0
        if machine.driver() == machine.OURS:
            self.enterContext(setting(PARAMETERS / "disk_flush", "Y"))

    def volume(self, size=SMALL):
        self.slots += 1
        return self.own(slice_of(self.disk, f"part{self.slots}", (self.slots - 1) * SLOT, size))

    def target_over_disk(self, target):
        return self.own(Volume("top", SMALL, target.format(self.disk))).path

    def ram_disk(self):
        run("modprobe", "brd", "rd_nr=1", f"rd_size={SIZES['btrfs'] >> 10}")
        self.addCleanup(run, "modprobe", "-r", "brd")
        return "/dev/ram0"

    def file_on(self, setup, disk=None, make=True):
        files = Filesystem(setup, disk or self.volume(SIZES[setup.type]).path, make)
        self.addCleanup(files.unmount)
        return files.sparse_file(MIB).path

    def partly_zero(self):
        half = SMALL // SECTOR // 2
        return self.own(Volume("top", SMALL // 2,
                               f"linear {self.disk} 0\n{half} {half} zero")).path

    def snapshot(self, store):
        origin, changes = self.volume().path, self.volume().path
        run("dd", "if=/dev/zero", f"of={changes}", "bs=4K", "count=1", "conv=fsync")
        return self.own(Volume("top", SMALL, f"snapshot {origin} {changes} {store} 8")).path

    def beside_a_zero_target(self):
        self.own(Volume("zero", SMALL, "zero"))
        return self.volume().path

    def mirror(self, second):
        machine.expect_kernel_message("^md: async del_gendisk|^md_update_sb")
        run("mdadm", "--build", "/dev/md77", "--level=1", "--raid-devices=2", "--assume-clean",
            "--bitmap=none", self.volume().path, second)
        self.addCleanup(run, "mdadm", "--stop", "/dev/md77")
        return "/dev/md77"

    def ext4_with_journal_on(self, journal):
        disk = self.volume(SIZES["ext4"]).path
        run("mke2fs", "-qF", "-b4096", "-O", "journal_dev", journal, "2048")
        run(*filesystem.EXT4_DISK.make_command(), "-J", f"device={journal}", disk)
        return self.file_on(filesystem.EXT4_DISK, disk, make=False)

    def ext4_nobarrier_by_default(self, options):
        disk = self.volume(SIZES["ext4"]).path
        run(*filesystem.EXT4_DISK.make_command(), disk)
        run("tune2fs", "-o", "nobarrier", disk)
        return self.file_on(Setup("ext4", options=options), disk, make=False)

    def xfs_with_logdev(self):
        log, disk = self.ram_disk(), self.volume(SIZES["xfs"]).path
        run(*filesystem.XFS_DISK.make_command(), "-l", f"logdev={log},size=64m", disk)
        return self.file_on(Setup("xfs", options=f"logdev={log}"), disk, make=False)

    def loop(self):
        return self.own(LoopDisk("/var/tmp")).path

    def loop_whose_path_leads_elsewhere(self):
        """Its file is in RAM, beneath a disk's folder that has a file of the same name and size."""
        hidden, cover = Path("/dev/shm/rxe-hidden"), Path("/var/tmp/rxe-cover")
        for folder in hidden, cover:
            folder.mkdir()
            self.addCleanup(run, "rm", "-r", folder)
        loop = self.own(LoopDisk(hidden))
        run("truncate", "--reference", loop.file, cover / Path(loop.file).name)
        run("mount", "--bind", cover, hidden)
        self.addCleanup(run, "umount", hidden)
        return loop.path

    def set_to_write_through(self, disk):
        number = os.stat(disk).st_rdev
        queue = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}/queue")
        self.enterContext(setting(queue / "write_cache", "write through"))
        return disk

    def nvme_loop(self):
        if subprocess.run(["modprobe", "-q", "nvme-loop"]).returncode:
            self.skipTest("this kernel has no nvme-loop")
        disk = self.ram_disk()
        if not NVMET.exists():
            run("mount", "-t", "configfs", "none", NVMET.parent)
        subsystem, port = NVMET / "subsystems" / NQN, NVMET / "ports/77"
        for folder, attributes in ((subsystem, {"attr_allow_any_host": "1"}),
                                   (subsystem / "namespaces/1", {"device_path": disk,
                                                                 "enable": "1"}),
                                   (port, {"addr_trtype": "loop"})):
            folder.mkdir()
            self.addCleanup(folder.rmdir)
            for name, value in attributes.items():
                (folder / name).write_text(value)
        (port / "subsystems" / NQN).symlink_to(subsystem)
        self.addCleanup((port / "subsystems" / NQN).unlink)
        before = set(Path("/dev").glob("nvme*n1"))
        run("nvme", "connect", "--transport=loop", f"--nqn={NQN}")
        self.addCleanup(run, "nvme", "disconnect", f"--nqn={NQN}")
        wait_until(lambda: set(Path("/dev").glob("nvme*n1")) - before, "the namespace")
        return str((set(Path("/dev").glob("nvme*n1")) - before).pop())


TABLE = {
    "a_disk": (Refusal.NONE, lambda m: m.disk),
    "a_loop_device": (Refusal.NONE, Media.loop),
    "btrfs": (Refusal.NONE, lambda m: m.file_on(filesystem.BTRFS_DISK)),
    "dm_crypt": (Refusal.NONE,
                 lambda m: m.target_over_disk(f"crypt aes-xts-plain64 {'01' * 16}{'02' * 16} 0 "
                                              "{} 0")),
    "an_md_mirror": (Refusal.NONE, lambda m: m.mirror(m.volume().path)),
    "a_persistent_snapshot": (Refusal.NONE, lambda m: m.snapshot("P")),
    "a_volume_beside_a_zero_target": (Refusal.NONE, Media.beside_a_zero_target),
    "dm_flakey_that_fails_openly": (Refusal.NONE, lambda m: m.target_over_disk(
        "flakey {} 0 3600 1 1 error_writes")),
    "an_ext4_journal_on_a_disk": (Refusal.NONE, lambda m: m.ext4_with_journal_on(m.volume().path)),

    "an_ext4_journal_in_ram": (Refusal.NO_DISK, lambda m: m.ext4_with_journal_on(m.ram_disk())),
    "an_md_mirror_with_a_leg_in_ram": (Refusal.NO_DISK, lambda m: m.mirror(m.ram_disk())),
    "a_transient_snapshot": (Refusal.TRANSIENT_SNAPSHOT, lambda m: m.snapshot("N")),
    "a_table_that_is_partly_zero": (Refusal.LOSSY_TABLE, Media.partly_zero),
    "dm_flakey_that_drops_writes": (Refusal.LOSSY_TABLE, lambda m: m.target_over_disk(
        "flakey {} 0 3600 1 1 drop_writes")),
    "dm_switch": (Refusal.LOSSY_TABLE, lambda m: m.target_over_disk("switch 1 128 0 {} 0")),
    "nvme_loop_over_ram": (Refusal.LOOPBACK, Media.nvme_loop),
    "a_loop_device_whose_path_leads_elsewhere": (Refusal.LOOP_FILE,
                                                 Media.loop_whose_path_leads_elsewhere),
    "ext4_with_nobarrier": (Refusal.NO_BARRIER,
                            lambda m: m.file_on(Setup("ext4", options="nobarrier"))),
    "ext4_with_nobarrier_by_default": (Refusal.NO_BARRIER,
                                       lambda m: m.ext4_nobarrier_by_default("defaults")),
    "ext4_that_can_return_to_nobarrier_unseen": (Refusal.NO_BARRIER,
                                                 lambda m: m.ext4_nobarrier_by_default("barrier")),
    "btrfs_with_nobarrier": (Refusal.NO_BARRIER,
                             lambda m: m.file_on(Setup("btrfs", options="nobarrier"))),
    "xfs_with_logdev": (Refusal.SECOND_DEVICE, Media.xfs_with_logdev),
    "a_disk_set_to_write_through": (Refusal.CACHE_IGNORED,
                                    lambda m: m.set_to_write_through(m.disk)),
    "a_volume_set_to_write_through": (Refusal.CACHE_IGNORED,
                                      lambda m: m.set_to_write_through(m.volume().path)),
}


class Verdict(Media):
    pass


def _test_of(refusal, make):
    return lambda self: self.assert_verdict(refusal, Piece(MIB, make(self)))


for _name, (_refusal, _make) in TABLE.items():
    setattr(Verdict, f"test_{_name}_is_{'refused' if _refusal else 'accepted'}",
            _test_of(_refusal, _make))


class VerdictOfDriver(Media):
    def setUp(self):
        machine.need_our_driver("needs our module")
        super().setUp()

    def test_a_user_who_may_not_read_tables_gets_the_same_verdicts(self):
        self.enterContext(setting(PARAMETERS / "disk_flush", "N"))
        for refusal, path in ((Refusal.LOSSY_TABLE, self.partly_zero()),
                              (Refusal.NEEDS_DISK_FLUSH, self.volume().path)):
            os.chmod(path, 0o666)
            self.assert_verdict(refusal, Piece(MIB, path), user=AS_NOBODY)

    def test_only_the_thread_that_was_refused_reads_the_code(self):
        self.assertEqual(self.driver_verdict(Piece(MIB, self.ram_disk()), Access.ON_DEMAND),
                         Refusal.NO_DISK)
        codes = []
        other = threading.Thread(target=lambda: codes.append(
            (self.target.sysfs / "persistent_refusal_code").read_text()))
        other.start()
        other.join()
        self.assertEqual(codes, ["0\n"])
