# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""DAX files that are deleted, or whose length changes, beneath a region."""

import fcntl
import os
import struct
from pathlib import Path

from kselftest import machine
from memory.case import OnDemandCase
from memory.test_files import NO_LOG_FLUSH, SHUTDOWN
from rig import filesystem
from rig.filesystem import Filesystem
from rig.mapping import MIB
from rig.qp import PERSISTENT, Status


class LostFile(OnDemandCase):
    setup = filesystem.EXT4

    def setUp(self):
        self.files = self.own(Filesystem(self.setup))
        self.file = self.files.sparse_file(MIB)
        self.region = self.region_over(self.file)
        self.assertEqual(self.commit(self.region.span(0, 8)), Status.SUCCESS)

    def commit(self, span):
        requester, self.data = self.write(span)
        requester.flush(span, PERSISTENT)
        return requester.statuses()[0]

    def test_a_flush_past_the_end_fails(self):
        os.truncate(self.file.path, 1000)
        self.assertEqual(self.commit(self.region.span(2000, 8)), Status.REM_OP_ERR)
        self.assertEqual(self.commit(self.region.span(990, 10)), Status.SUCCESS)
        self.assertEqual(self.commit(self.region.span(990, 11)), Status.REM_OP_ERR)

    def test_a_flush_of_a_deleted_file_fails(self):
        os.unlink(self.file.path)
        self.assertEqual(self.commit(self.region.span(0, 8)), Status.REM_OP_ERR)

    def test_a_flush_makes_the_new_length_durable(self):
        """The last page stays writable while the file grows, so no fault commits the length."""
        os.truncate(self.file.path, 1000)
        os.sync()
        self.assertEqual(self.commit(self.region.span(0, 8)), Status.SUCCESS)
        with open(self.file.path, "ab") as file:
            file.write(bytes(3000))
        self.assertEqual(self.commit(self.region.span(2000, 8)), Status.SUCCESS)
        machine.expect_kernel_message("EXT4-fs|Aborting journal|JBD2")
        with open(self.file.path, "rb") as file:
            fcntl.ioctl(file, SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        self.region.mapping.unmap()
        self.files.remount()
        self.assertEqual(Path(self.file.path).read_bytes()[2000:2008], self.data)


class LostFileWithMapSync(LostFile):
    setup = filesystem.EXT4_MAP_SYNC

    def test_a_file_that_keeps_its_length_is_not_synced_again(self):
        with self.counting(flush_syncs=0):
            self.assertEqual(self.commit(self.region.span(MIB - 8, 8)), Status.SUCCESS)

    def test_each_file_of_a_region_is_judged_for_itself(self):
        second = self.files.sparse_file(MIB, "second")
        region = self.region_over(self.file, second)
        across = region.span(MIB - 4, 8)
        self.assertEqual(self.commit(across), Status.SUCCESS)
        os.truncate(second.path, 3)
        self.assertEqual(self.commit(across), Status.REM_OP_ERR)
        self.assertEqual(self.commit(across.part(0, 7)), Status.SUCCESS)
        os.unlink(second.path)
        self.assertEqual(self.commit(across.part(0, 7)), Status.REM_OP_ERR)
        self.assertEqual(self.commit(across.part(0, 4)), Status.SUCCESS)

    def test_a_file_in_the_place_of_device_dax_is_judged_too(self):
        region = self.region_over(self.dax.chunk())
        file = self.files.sparse_file(region.whole.length, "large")
        file.map_at(region.mapping.address)
        self.assertEqual(self.commit(region.span(0, 8)), Status.SUCCESS)
        os.unlink(file.path)
        self.assertEqual(self.commit(region.span(0, 8)), Status.REM_OP_ERR)
