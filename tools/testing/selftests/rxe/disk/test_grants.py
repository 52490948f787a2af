# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Which files and block devices may have the persistent right."""

import errno
import mmap
import os
import struct
import tempfile
from dataclasses import replace
from pathlib import Path

from pyverbs.pyverbs_error import PyverbsRDMAError

from disk.case import SIZES, DiskCase
from kselftest.shell import run
from rig import filesystem
from rig.device import Access, Region
from rig.filesystem import Filesystem, LoopDisk, Setup
from rig.mapping import MIB, Mapping, Piece
from rig.system import PARAMETERS, setting
from rig.volume import slice_of

# An MBR with one Linux partition, which is the disk's second MiB.
PARTITION_TABLE = struct.pack("<446x4xB3xII48xH", 0x83, 2048, 2048, 0xaa55)


class Grant(DiskCase):
    def mapping(self, *pieces):
        return self.own(Mapping(pieces))

    def assert_refused_for_good(self, reason, *pieces):
        """The parameter would not help, so the refusal does not mention it."""
        for value in "Y", "N":
            with setting(PARAMETERS / "disk_flush", value):
                self.assert_refused(reason, self.mapping(*pieces))
                self.assertNotIn("disk_flush", self.target.refusal())

    def ram_disk(self):
        run("modprobe", "brd", "rd_nr=1", f"rd_size={SIZES['btrfs'] >> 10}")
        self.addCleanup(run, "modprobe", "-r", "brd")
        return "/dev/ram0"

    def pinning_error(self, mapping):
        with self.assertRaises(PyverbsRDMAError) as refusal:
            self.own(Region(self.target, mapping, Access.DURABLE))
        return refusal.exception.error_code

    def test_a_disk_needs_the_parameter_and_says_so(self):
        for piece in self.filesystem(filesystem.EXT4_DISK).sparse_file(MIB), self.raw()[1]:
            mapping = self.mapping(piece)
            with setting(PARAMETERS / "disk_flush", "N"):
                self.assert_refused("disk_flush=1", mapping)
                self.assertEqual(self.pinning_error(mapping), errno.EINVAL)
                self.assertIn("disk_flush=1", self.target.refusal())
            self.assert_granted(mapping)

    def test_pinning_asks_for_the_on_demand_flag(self):
        self.assertEqual(self.pinning_error(self.mapping(self.raw()[1])), errno.EOPNOTSUPP)
        self.assertIn("IBV_ACCESS_ON_DEMAND", self.target.refusal())

    def test_tmpfs_is_refused(self):
        file = self.enterContext(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        file.truncate(MIB)
        self.assert_refused_for_good("RAM", Piece(MIB, file.name))

    def test_a_private_mapping_is_refused(self):
        self.assert_refused_for_good("private", replace(self.raw()[1], flags=mmap.MAP_PRIVATE))

    def test_a_region_is_one_file_mapped_linearly(self):
        files = self.filesystem(filesystem.EXT4_DISK)
        first = replace(files.sparse_file(2 * MIB), size=MIB)
        second = replace(first, offset=MIB)
        self.assert_granted(self.mapping(first, second))
        self.assert_refused_for_good("linearly", second, first)
        self.assert_refused_for_good("linearly", first, files.sparse_file(MIB, "other"))
        self.assert_refused_for_good("RAM", first, Piece(MIB))

    def test_a_snapshot_is_another_file(self):
        files = self.filesystem(filesystem.BTRFS_DISK)
        first = replace(files.sparse_file(2 * MIB), size=MIB)
        run("btrfs", "subvolume", "snapshot", files.root, files.root / "copy")
        self.assert_refused_for_good("one file", first,
                                     Piece(MIB, str(files.root / "copy/file"), MIB))

    def test_a_mount_without_barriers_is_refused(self):
        for kind in "ext4", "btrfs":
            files = self.filesystem(Setup(kind, options="nobarrier"))
            self.assert_refused_for_good("nobarrier", files.sparse_file(MIB))

    def test_nobarrier_is_found_in_the_superblock_and_beneath_a_loop_device(self):
        volume = self.volume()
        run(*filesystem.EXT4_DISK.make_command(), volume.path)
        run("tune2fs", "-o", "nobarrier", volume.path)
        files = self.own(Filesystem(filesystem.EXT4_DISK, volume.path, make=False))
        self.assert_refused_for_good("nobarrier", files.sparse_file(MIB))
        self.assert_refused_for_good("nobarrier", Piece(MIB, self.own(LoopDisk(files.root)).path))

    def test_xfs_with_its_log_elsewhere_is_refused(self):
        log, disk = self.ram_disk(), self.volume(SIZES["xfs"]).path
        run(*filesystem.XFS_DISK.make_command(), "-l", f"logdev={log},size=64m", disk)
        files = Filesystem(Setup("xfs", options=f"logdev={log}"), disk, make=False)
        self.addCleanup(files.unmount)
        self.assert_refused_for_good("second device", files.sparse_file(MIB))

    def test_another_filesystem_is_refused(self):
        files = self.filesystem(Setup("ext3", options="defaults"))
        self.assert_refused_for_good("other than", files.sparse_file(MIB))

    def test_brd_is_refused_beneath_anything(self):
        disk = self.ram_disk()
        self.assert_refused_for_good("RAM", Piece(MIB, disk))
        volume = self.own(slice_of(disk, "ram", 0, SIZES["ext4"]))
        files = self.own(Filesystem(filesystem.EXT4_DISK, volume.path))
        self.assert_refused_for_good("RAM", files.sparse_file(MIB))

    def test_btrfs_is_refused_if_one_of_its_disks_is_ram(self):
        disk = self.ram_disk()
        files = self.filesystem(filesystem.BTRFS_DISK)
        run("btrfs", "device", "add", "--force", "--nodiscard", disk, files.root)
        self.assert_refused_for_good("RAM", files.sparse_file(MIB))

    def test_zram_is_refused(self):
        run("modprobe", "zram")
        number = Path("/sys/class/zram-control/hot_add").read_text().strip()
        self.addCleanup(Path("/sys/class/zram-control/hot_remove").write_text, number)
        Path(f"/sys/block/zram{number}/disksize").write_text(str(MIB))
        self.assert_refused_for_good("RAM", Piece(MIB, f"/dev/zram{number}"))

    def test_a_loop_device_and_its_partitions_are_as_good_as_its_file(self):
        def pieces(loop):
            with open(loop.path, "r+b") as disk:
                disk.write(PARTITION_TABLE)
            run("partx", "--add", loop.path)
            return Piece(MIB, loop.path), Piece(MIB, f"{loop.path}p1")

        for piece in pieces(self.own(LoopDisk("/dev/shm"))):
            self.assert_refused_for_good("RAM", piece)
        loop = self.own(LoopDisk(self.filesystem(filesystem.EXT4_DISK).root))
        for piece in pieces(loop):
            self.assert_granted(self.mapping(piece))
        os.rename(loop.file, f"{loop.file}.moved")
        self.assert_granted(self.mapping(piece))
        os.unlink(f"{loop.file}.moved")
        Path(loop.file).touch()
        self.assert_refused_for_good("deleted", piece)
