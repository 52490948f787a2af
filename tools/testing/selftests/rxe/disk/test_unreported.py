# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Losses that the kernel reports to somebody else, or to nobody."""

import os
from contextlib import ExitStack
from pathlib import Path

from disk.case import DISK_ERRORS, DiskCase, write_back
from kselftest import machine
from kselftest.shell import run
from rig import filesystem
from rig.filesystem import Filesystem, LoopDisk, Setup
from rig.mapping import KIB, MIB, Piece
from rig.qp import Status
from rig.system import PARAMETERS
from rig.volume import Volume, slice_of


def sync(path):
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())


def written_file(files, name):
    """All its blocks are on the disk, so a sync has nothing to commit."""
    piece = files.sparse_file(MIB, name)
    Path(piece.path).write_bytes(bytes(MIB))
    os.sync()
    return piece


class FailedCache(DiskCase):
    def setUp(self):
        super().setUp()
        machine.expect_kernel_message(DISK_ERRORS)
        self.lowest = self.volume(96 * MIB)

    def slice(self, index):
        return self.own(slice_of(self.lowest.path, f"slice{index}", index * 32 * MIB, 32 * MIB))

    def region_with_write_in_the_cache(self, piece):
        region = self.region_over(piece)
        self.write(region.span(0, 100))
        self.assertTrue(write_back(piece.path))
        return region

    def fail_a_sync(self, path):
        with self.lowest.failing(), self.assertRaises(OSError):
            sync(path)

    def assert_outlives_the_lowest(self, piece):
        region = self.region_with_write_in_the_cache(piece)
        self.fail_a_sync(self.lowest.path)
        self.assertEqual(self.flush(region.span(0, 100)), Status.SUCCESS)

    def test_one_files_flush_fails_the_other_files_on_the_disk(self):
        files = self.own(Filesystem(filesystem.EXT4_DISK, self.lowest.path))
        first, second = written_file(files, "first"), written_file(files, "second")
        region = self.region_over(first)
        other = self.region_with_write_in_the_cache(second)
        elsewhere = self.region_with_write_in_the_cache(self.raw()[1])
        with self.lowest.failing():
            self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)
        again = self.region_over(second)
        for _ in range(2):
            self.assertEqual(self.flush(other.span(0, 100)), Status.REM_OP_ERR)
        self.assertEqual(self.flush(elsewhere.span(0, 100)), Status.SUCCESS)
        self.assertEqual(self.flush(again.span(0, 100)), Status.SUCCESS)

    def test_another_programs_failed_sync_counts(self):
        piece = Piece(MIB, self.lowest.path)
        region = self.region_with_write_in_the_cache(piece)
        self.fail_a_sync(piece.path)
        self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_failure_beneath_a_volume_counts(self):
        first, second = (Piece(MIB, self.slice(index).path) for index in range(2))
        region = self.region_with_write_in_the_cache(first)
        self.fail_a_sync(second.path)
        self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_failure_beneath_a_loop_device_counts(self):
        files = self.own(Filesystem(filesystem.EXT4_DISK, self.slice(0).path))
        loop = self.own(LoopDisk(files.root))
        region = self.region_with_write_in_the_cache(Piece(MIB, loop.path))
        self.fail_a_sync(self.slice(1).path)
        self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_driver_that_takes_requests_is_watched_too(self):
        run("modprobe", "loop")
        loop = run("losetup", "--find", "--show", self.lowest.path).strip()
        self.addCleanup(run, "losetup", "--detach", loop)
        before = (PARAMETERS / "failed_caches").read_text().splitlines()
        self.fail_a_sync(loop)
        news = set((PARAMETERS / "failed_caches").read_text().splitlines()) - set(before)
        self.assertIn(Path(loop).name, [line.split()[0] for line in news])

    def test_a_mirror_outlives_one_of_its_disks(self):
        machine.expect_kernel_message("md/raid1|md: |md0")
        run("modprobe", "raid1")
        run("mdadm", "--create", "/dev/md0", "--run", "--level=1", "--raid-devices=2",
            "--assume-clean", "--bitmap=none", self.slice(0).path, self.volume().path)
        self.addCleanup(run, "mdadm", "--stop", "/dev/md0")
        self.assert_outlives_the_lowest(Piece(MIB, "/dev/md0"))

    def test_a_mirror_of_lvm_outlives_one_of_its_disks(self):
        machine.expect_kernel_message("md/raid1|md: |mdX|device-mapper: raid")
        legs = [self.own(slice_of(disk.path, f"lv_rimage_{index}", 0, 32 * MIB))
                for index, disk in enumerate([self.lowest, self.volume()])]
        mirror = self.own(Volume("lv", 32 * MIB,
                                 f"raid raid1 2 0 nosync 2 - {legs[0].path} - {legs[1].path}"))
        self.assert_outlives_the_lowest(Piece(MIB, mirror.path))

    def test_btrfs_outlives_a_disk_only_if_it_mirrors_its_data(self):
        disks = self.volume(128 * MIB), self.volume(128 * MIB)
        for profile, status in ("raid1", Status.SUCCESS), ("single", Status.REM_OP_ERR):
            run(*filesystem.BTRFS_DISK.make_command(), "-d", profile, "-m", "raid1",
                *(disk.path for disk in disks))
            setup = Setup("btrfs", options=f"device={disks[1].path}")
            with ExitStack() as stack:
                files = Filesystem(setup, disks[0].path, make=False)
                stack.callback(files.unmount)
                region = self.region_with_write_in_the_cache(files.sparse_file(MIB))
                stack.callback(region.mapping.unmap)
                with disks[0].failing(), self.assertRaises(OSError):
                    sync(disks[0].path)
                self.assertEqual(self.flush(region.span(0, 100)), status, profile)

    def test_a_failed_write_is_its_files_alone(self):
        first, second = (Piece(MIB, self.slice(index).path) for index in range(2))
        region, other = self.region_over(first), self.region_with_write_in_the_cache(second)
        self.write(region.span(0, 100))
        with self.lowest.failing():
            self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)
        self.assertEqual(self.flush(other.span(0, 100)), Status.SUCCESS)


class UnreadableExtents(DiskCase):
    """ext4 needs the file's extent block to write a page back, and has to read it from the disk."""

    def lose_a_write(self, prepare):
        machine.expect_kernel_message(DISK_ERRORS)
        volume = self.volume()
        files = Filesystem(filesystem.EXT4_DISK, volume.path)
        self.addCleanup(files.unmount)
        piece = files.sparse_file(MIB)
        with open(piece.path, "r+b", buffering=0) as file:
            prepare(file.fileno())
            # The inode itself has room for four extents.
            for index in range(1, 9):
                os.pwrite(file.fileno(), b"x", index * 64 * KIB)
        files.remount()
        region = self.region_over(piece)
        # ext4 remembers the extents from this read, so the WRITE does not bring their block back.
        region.load(0, 1)
        run("blockdev", "--flushbufs", volume.path)
        self.write(region.span(0, 100))
        with volume.dead():
            self.assertFalse(write_back(piece.path))
        self.assertEqual(self.flush(region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_write_into_a_hole_is_not_acknowledged(self):
        self.lose_a_write(lambda fd: None)

    def test_a_write_into_an_unwritten_extent_is_not_acknowledged(self):
        self.lose_a_write(lambda fd: os.posix_fallocate(fd, 0, 4 * KIB))


class Remount(DiskCase):
    def test_a_flush_fails_while_the_mount_has_no_barriers(self):
        for kind in "ext4", "btrfs":
            files = self.filesystem(Setup(kind, options="defaults"))
            region = self.region_over(files.sparse_file(MIB))
            self.write(region.span(0, 100))
            for option, status in ("nobarrier", Status.REM_OP_ERR), ("barrier", Status.SUCCESS):
                run("mount", "--options-mode", "ignore", "-o", f"remount,{option}", files.root)
                self.assertEqual(self.flush(region.span(0, 100)), status, f"{kind}, {option}")
