# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""On-demand regions over files, and mappings that change beneath them."""

import errno
import fcntl
import mmap
import os
import struct
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from faults.traffic import Traffic, kill_under_traffic
from kselftest import machine
from kselftest.shell import run
from kselftest.waiting import wait_until
from memory.case import OnDemandCase
from oracle.ledger import Extent, Ledger
from oracle.tracing import WRITE_BACK, Trace
from rig import filesystem, spare
from rig.filesystem import Filesystem
from rig.mapping import DAX_ALIGNMENT, KIB, MIB, Mapping, Piece
from rig.qp import GLOBAL, PERSISTENT, WHOLE_REGION, Settings, Status

FAILURES = Status.REM_ACCESS_ERR, Status.REM_OP_ERR
# EXT4_IOC_SHUTDOWN, which XFS shares, and its flag to leave the journal uncommitted.
SHUTDOWN, NO_LOG_FLUSH = 0x8004587d, 2


class OnDemand(OnDemandCase):
    def test_device_dax_is_granted(self):
        self.assert_granted(self.own(Mapping([self.dax.chunk(1), self.dax.chunk(0)])))

    def test_ram_is_refused(self):
        ram = Piece(DAX_ALIGNMENT)
        self.assert_refused("RAM", self.own(Mapping([ram])))
        self.assert_refused("RAM", self.own(Mapping([self.dax.chunk(), ram])))

    def test_an_ordinary_file_is_refused(self):
        file = self.enterContext(tempfile.NamedTemporaryFile())
        file.truncate(MIB)
        self.assert_refused("RAM", self.own(Mapping([Piece(MIB, file.name)])))

    def test_a_range_remapped_to_ram_fails_the_flush(self):
        region = self.region_over(self.dax.chunk())
        self.assertEqual(self.write_and_flush(region, PERSISTENT), Status.SUCCESS)
        Piece(DAX_ALIGNMENT).map_at(region.mapping.address)
        self.assertEqual(self.write_and_flush(region, GLOBAL), Status.SUCCESS)
        self.assertIn(self.write_and_flush(region, PERSISTENT), FAILURES)

    def test_a_write_into_ram_is_not_forgotten_when_dax_returns(self):
        region = self.region_over(self.dax.chunk())
        Piece(DAX_ALIGNMENT).map_at(region.mapping.address)
        requester, _ = self.write(region.span(0, 100))
        self.dax.chunk().map_at(region.mapping.address)
        requester.flush(region.span(0, 100), PERSISTENT)
        self.assertIn(requester.statuses()[0], FAILURES)

    def test_a_write_is_written_back_though_its_page_has_left(self):
        region = self.region_over(self.dax.chunk(0))
        ledger, extent = Ledger(region), Extent(4000, 14000)
        requester, _ = self.write(region.span(extent.start, len(extent)))
        ledger.update_issued(0, extent)
        trace = self.own(Trace(WRITE_BACK))
        self.dax.chunk(1).map_at(region.mapping.address)
        requester.flush(region.span(extent.start, len(extent)), PERSISTENT)
        self.assert_succeed(requester)
        for event in trace.take():
            ledger.written_back(event["at"], event["size"])
        self.assertEqual(list(ledger.violations(1, extent)), [])


class RefusedFile(OnDemandCase):
    def test_a_private_mapping_is_refused(self):
        file = self.own(Filesystem(filesystem.EXT4)).sparse_file(MIB)
        self.assert_refused("private", self.own(Mapping([replace(file, flags=mmap.MAP_PRIVATE)])))

    def test_a_filesystem_mounted_without_dax_is_refused(self):
        files = self.own(Filesystem(replace(filesystem.EXT4, options="dax=never")))
        self.assert_refused("RAM", self.own(Mapping([files.sparse_file(MIB)])))

    def test_a_hole_in_a_file_on_memmap_is_refused(self):
        files = self.own(Filesystem(replace(filesystem.EXT4, provider=spare.MEMMAP)))
        self.assert_refused("trust_memmap", self.own(Mapping([files.sparse_file(MIB)])))


class FileCase(OnDemandCase):
    setup = filesystem.EXT4

    def setUp(self):
        self.files = self.own(Filesystem(self.setup))
        self.file = self.files.sparse_file(MIB)
        self.region = self.region_over(self.file)

    def start_traffic(self):
        traffic = Traffic(self, self.region, PERSISTENT)
        traffic.run()
        self.assertIsNone(traffic.first_error())
        return traffic

    def assert_ends_in_error(self, traffic):
        traffic.run(1000)
        traffic.drain()
        self.assertIn(traffic.first_error(), FAILURES)


class Ext4(FileCase):
    def test_a_flush_leaves_holes_unallocated(self):
        requester, data = self.write(self.region.span(5000, 5000))
        requester.flush(self.region.span(0, 0), PERSISTENT, WHOLE_REGION)
        self.assert_succeed(requester)
        self.assertEqual(Path(self.file.path).read_bytes(), (bytes(5000) + data).ljust(MIB, b"\0"))
        self.assertLessEqual(os.stat(self.file.path).st_blocks * 512, 64 * KIB)

    def test_truncation_under_traffic_is_an_error(self):
        traffic = self.start_traffic()
        os.truncate(self.file.path, 0)
        self.assert_ends_in_error(traffic)
        self.assertEqual(os.stat(self.file.path).st_blocks, 0)

    def test_punched_blocks_are_left_to_their_next_owner(self):
        traffic = self.start_traffic()
        others = [self.files.root / f"other{i}" for i in range(3)]
        for other in others:
            run("fallocate", "--punch-hole", "--length", MIB, self.file.path)
            other.write_bytes(b"o" * MIB)
            self.region.mapping.drop_pages()
            traffic.run()
        traffic.drain()
        self.assertIsNone(traffic.first_error())
        for other in others:
            self.assertEqual(other.read_bytes().strip(b"o"), b"")

    def test_munmap_under_traffic_is_an_error_and_frees_the_filesystem(self):
        traffic = self.start_traffic()
        self.region.mapping.unmap()
        self.assert_ends_in_error(traffic)
        self.files.close()

    def test_a_fork_changes_nothing(self):
        traffic = self.start_traffic()
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)
        traffic.run()
        traffic.drain()
        self.assertIsNone(traffic.first_error())
        self.assertEqual(self.write_and_flush(self.region, PERSISTENT), Status.SUCCESS)

    def test_a_killed_process_frees_the_filesystem(self):
        def start():
            del self.target
            self.region = self.region_over(self.file)
            return self.start_traffic()

        self.region.close()
        self.region.mapping.unmap()
        kill_under_traffic(self, start)
        # A fault that is in progress keeps the address space until it ends.
        read_only = ["mount", "--options-mode", "ignore", "-o", "remount,ro", self.files.root]
        wait_until(lambda: not subprocess.call(read_only), "the file to be closed")
        self.files.close()

    def test_a_full_filesystem_is_an_error(self):
        with open(self.files.root / "filler", "wb", buffering=0) as filler:
            for size in 16 * MIB, MIB, 4 * KIB:
                with self.assertRaises(OSError) as full:
                    while True:
                        os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), size)
                self.assertEqual(full.exception.errno, errno.ENOSPC)
        self.assert_ends_in_error(Traffic(self, self.region, PERSISTENT))

    def write_patiently(self, settings):
        del self.target, self.initiator
        region = self.region_over(self.file)
        requester, _ = self.pair(settings)
        source = self.ram(device=self.initiator).store(0, b"patience")
        run("fsfreeze", "--freeze", self.files.root)
        requester.write(source, region.span(0, 8))
        requester.flush(region.span(0, 8), PERSISTENT)
        self.assert_succeed(requester, 2)

    def test_a_fault_suspends_only_its_own_qp(self):
        settings = Settings(timeout=15, retries=3)
        before = self.initiator.counters("rcvd_rnr_err")
        # Elsewhere: a fault holds the mmap lock, so its process could not even map memory.
        if not (child := os.fork()):
            try:
                self.write_patiently(settings)
                os._exit(0)
            finally:
                os._exit(1)
        try:
            wait_until(lambda: (self.initiator.counters("rcvd_rnr_err") - before).total()
                       > settings.retries, "the time-outs to pass")
            self.assertEqual(self.write_and_flush(self.durable(), PERSISTENT), Status.SUCCESS)
            self.assertEqual(os.waitpid(child, os.WNOHANG), (0, 0))
        finally:
            run("fsfreeze", "--unfreeze", self.files.root)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(self.region.load(0, 8), b"patience")


class XfsWithMapSync(Ext4):
    setup = filesystem.XFS_MAP_SYNC

    def setUp(self):
        machine.need_slow()
        super().setUp()


class Virtio(FileCase):
    setup = filesystem.EXT4_VIRTIO

    def test_the_hosts_flush_is_awaited(self):
        self.write(self.region.span(0, 100))
        self.assert_host_flush_is_awaited(self.region.span(0, 100))

    def test_a_failed_sync_fails_the_flush(self):
        requester, _ = self.write(self.region.span(0, 100))
        machine.expect_kernel_message("EXT4-fs|Aborting journal|JBD2")
        with open(self.file.path, "rb") as file:
            fcntl.ioctl(file, SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        requester.flush(self.region.span(0, 100), PERSISTENT)
        self.assertIn(requester.statuses()[0], FAILURES)
        self.region.mapping.unmap()
        self.files.unmount()

    def test_another_file_in_its_place_fails_the_flush(self):
        requester, _ = self.write(self.region.span(0, 100))
        self.files.sparse_file(MIB, "other").map_at(self.region.mapping.address)
        requester.flush(self.region.span(0, 100), PERSISTENT)
        self.assertIn(requester.statuses()[0], FAILURES)
