# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Disks that stall or fail, and files that change beneath a region."""

import ctypes
import errno
import math
import os
import threading
import time
from contextlib import closing
from dataclasses import replace

from disk.case import DISK_ERRORS, DiskCase, workers_in, write_back
from kselftest import machine
from kselftest.waiting import wait_until
from memory import test_files
from rig import filesystem
from rig.device import Access, Region
from rig.mapping import KIB, MIB, Mapping, Piece
from rig.qp import PERSISTENT, WHOLE_REGION, Status


class SlowDisk(DiskCase):
    def assert_others_go_on(self):
        """They need the mmap lock too, to map memory and to make a QP."""
        for region in self.region_over(self.other), self.durable():
            self.assertEqual(self.write_and_flush(region, PERSISTENT), Status.SUCCESS)

    def setUp(self):
        super().setUp()
        self.slow, piece = self.raw()
        self.other = self.raw()[1]
        self.region = self.region_over(piece)

    def test_a_stalled_sync_holds_up_no_other_disk(self):
        requester, _ = self.write(self.region.span(0, 100))
        with self.slow.stalled():
            requester.flush(self.region.span(0, 100), PERSISTENT)
            wait_until(lambda: workers_in("rxe_sync_file"), "the sync to begin")
            self.assert_others_go_on()
            self.assertEqual(requester.poll(), [])
        self.assert_succeed(requester)

    def test_a_stalled_read_holds_up_no_other_disk(self):
        requester, _ = self.pair()
        source = self.ram(device=self.initiator).span(0, 100)
        with self.slow.stalled():
            requester.write(source, self.region.span(0, 100))
            wait_until(lambda: workers_in("filemap_fault"), "the read to begin")
            self.assert_others_go_on()
            self.assertEqual(requester.poll(), [])
        self.assert_succeed(requester)

    def test_flushes_that_wait_share_one_sync(self):
        """Through two regions, and the sync covers the range of each."""
        regions = self.region, self.region_over(self.region.mapping.pieces[0])
        spans = [regions[i % 2].span(i * 64 * KIB, 100) for i in range(16)]
        self.random.shuffle(spans)
        writes = [self.write(span) for span in spans]
        with self.counting(flush_syncs=2, flush_persistent=16):
            with self.slow.stalled():
                for index, ((requester, _), span) in enumerate(zip(writes, spans)):
                    requester.flush(span, PERSISTENT)
                    if not index:
                        wait_until(lambda: workers_in("submit_bio_wait") +
                                   workers_in("folio_wait_writeback"), "the first sync")
                wait_until(lambda: workers_in("rxe_sync_file") == 16, "all to wait")
            for requester, _ in writes:
                self.assert_succeed(requester)
        # The volume begins where the disk does, which has a cache of its own.
        with open(self.disk, "rb") as disk:
            os.posix_fadvise(disk.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            contents = disk.read(MIB)
        self.assertEqual([data in contents for _, data in writes], [True] * 16)


class FailingDisk(DiskCase):
    def setUp(self):
        super().setUp()
        machine.expect_kernel_message(DISK_ERRORS)
        self.failing, self.piece = self.raw()
        self.region = self.region_over(self.piece)

    def test_a_failed_cache_flush_fails_every_region_on_the_file(self):
        other = self.region_over(self.piece)
        self.write(other.span(0, 100))
        self.assertTrue(write_back(self.piece.path))
        with self.failing.failing():
            self.assertEqual(self.flush(self.region.span(64 * KIB, 1)), Status.REM_OP_ERR)
        self.assertEqual(self.flush(other.span(0, 100)), Status.REM_OP_ERR)
        self.assertEqual(self.flush(self.region_over(self.piece).whole), Status.SUCCESS)

    def test_the_application_still_gets_the_error(self):
        file = self.enterContext(open(self.piece.path, "r+b"))
        self.write(self.region.span(0, 100))
        with self.failing.failing():
            self.assertEqual(self.flush(self.region.span(0, 100)), Status.REM_OP_ERR)
        with self.assertRaises(OSError) as failure:
            os.fdatasync(file.fileno())
        self.assertEqual(failure.exception.errno, errno.EIO)


class ChangingFile(DiskCase):
    def setUp(self):
        super().setUp()
        self.file = self.filesystem(filesystem.EXT4_DISK).sparse_file(MIB)
        self.region = self.region_over(self.file)

    def test_a_flush_past_the_end_of_the_file_fails(self):
        os.truncate(self.file.path, 1000)
        self.write(self.region.span(990, 11))
        self.assertEqual(self.flush(self.region.span(990, 11)), Status.REM_OP_ERR)
        self.assertEqual(self.flush(self.region.span(990, 10)), Status.SUCCESS)

    def test_a_flush_fails_once_the_file_has_been_unmapped(self):
        self.write(self.region.span(0, 100))
        self.region.mapping.drop_pages()
        self.assertEqual(self.flush(self.region.span(0, 100)), Status.SUCCESS)
        self.region.mapping.unmap()
        self.file.map_at(self.region.mapping.address)
        self.assertEqual(self.flush(self.region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_flush_of_a_deleted_file_fails(self):
        self.write(self.region.span(0, 100))
        os.unlink(self.file.path)
        self.assertEqual(self.flush(self.region.span(0, 100)), Status.REM_OP_ERR)

    def test_a_flush_beyond_the_largest_position_syncs_nothing(self):
        mapping = self.own(Mapping([replace(self.file, size=4 * KIB, offset=2**63 - 8 * KIB),
                                    Piece(12 * KIB)]))
        libc, address = ctypes.CDLL(None), ctypes.c_void_p(mapping.address)
        libc.munmap(ctypes.c_void_p(mapping.address + 4 * KIB), 12 * KIB)
        self.assertNotEqual(libc.mremap(address, 4 * KIB, 16 * KIB, 0), -1)
        region = self.own(Region(self.target, mapping, Access.DURABLE | self.paging))
        with self.counting(flush_syncs=0):
            self.assertEqual(self.flush(region.span(8 * KIB, 100)), Status.REM_OP_ERR)

    def test_a_flush_reads_nothing_in(self):
        requester, _ = self.pair()
        requester.flush(self.region.span(0, 0), PERSISTENT, WHOLE_REGION)
        self.assert_succeed(requester)
        self.assertFalse(self.region.mapping.is_present())


class Ext4File(DiskCase, test_files.Ext4):
    """What holds for a DAX file holds on a disk."""

    setup = filesystem.EXT4_DISK

    def setUp(self):
        DiskCase.setUp(self)
        self.files = self.filesystem(self.setup)
        self.file = self.files.sparse_file(MIB)
        self.region = self.region_over(self.file)

    def test_leaving_during_write_back_loses_nothing(self):
        stop = threading.Event()
        outcomes = set()
        overdue = math.inf

        def keep_writing_back():
            # It rests for a WRITE that is overdue, which it could hold up for good.
            while not stop.wait(0.01 if time.monotonic() > overdue else 0):
                if time.monotonic() <= overdue:
                    outcomes.add(write_back(self.file.path))

        thread = threading.Thread(target=keep_writing_back)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(stop.set)
        requester, _ = self.pair()
        local = self.ram(device=self.initiator)
        for turn in range(200 if machine.is_slow() else 20):
            data = self.random.randbytes(64 * KIB)
            with closing(Mapping([self.file])) as mapping, closing(
                    Region(self.target, mapping, Access.DURABLE | self.paging)) as region:
                overdue = time.monotonic() + 2
                requester.write(local.store(0, data), region.span(0, len(data)))
                self.assert_succeed(requester)
                overdue = math.inf
                if turn % 2:
                    mapping.unmap()
            with open(self.file.path, "rb") as file:
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                self.assertTrue(file.read(len(data)) == data)
        self.assertEqual(outcomes, {True})


class XfsFile(Ext4File):
    setup = filesystem.XFS_DISK


class BtrfsFile(Ext4File):
    setup = filesystem.BTRFS_DISK
