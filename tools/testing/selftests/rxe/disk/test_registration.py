# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What registering a file's page cache does, with and without the persistent right."""

import errno
import mmap
from contextlib import closing
from unittest import SkipTest

from pyverbs.pyverbs_error import PyverbsRDMAError

from disk.case import DISK_ERRORS, DiskCase, write_back
from kselftest import machine
from rig import filesystem
from rig.device import Access, Region
from rig.mapping import MAP_FIXED, MIB, Mapping, Piece, map_range

PINNED = Access.LOCAL_WRITE | Access.WRITE
ON_DEMAND = PINNED | Access.ON_DEMAND


class Registration(DiskCase):
    def error_of(self, mapping, access):
        """0 if the region could be registered."""
        try:
            Region(self.target, mapping, access).close()
        except PyverbsRDMAError as refusal:
            return refusal.error_code
        return 0


class Pinning(Registration):
    def setUp(self):
        super().setUp()
        self.file = self.filesystem(filesystem.EXT4_DISK).sparse_file(MIB)
        self.mapping = self.own(Mapping([self.file]))

    def test_what_the_kernel_will_not_pin_is_unsupported(self):
        for mapping in self.mapping, self.own(Mapping([Piece(MIB), self.file])):
            if not (error := self.error_of(mapping, PINNED)):
                raise SkipTest("this kernel pins a file's pages for writing")
            self.assertEqual(error, errno.EOPNOTSUPP)
            self.assertEqual(self.error_of(mapping, ON_DEMAND), 0)

    def test_a_mapping_that_is_not_writable_is_still_a_bad_address(self):
        with open(self.file.path, "rb") as file:
            map_range(self.mapping.address, MIB, mmap.PROT_READ, mmap.MAP_SHARED | MAP_FIXED,
                      file.fileno())
        self.assertEqual(self.error_of(self.mapping, PINNED), errno.EFAULT)

    def test_a_pinned_file_is_not_persistent(self):
        """A WRITE through the pin dirties no page, so a FLUSH by the other key would miss it."""
        if self.error_of(self.mapping, PINNED):
            raise SkipTest("this kernel does not pin a file's pages for writing")
        with closing(Region(self.target, self.mapping, PINNED)):
            self.assert_refused("pinned", self.mapping)
        self.assert_granted(self.mapping)

    def test_a_persistent_file_is_not_pinned(self):
        before = self.error_of(self.mapping, PINNED)
        for right in Access.PERSISTENT, Access.BIND:
            with closing(Region(self.target, self.mapping, ON_DEMAND | right)):
                self.assertEqual(self.error_of(self.own(Mapping([self.file])), PINNED),
                                 errno.EOPNOTSUPP)
        with closing(Region(self.target, self.mapping, ON_DEMAND)):
            self.assertEqual(self.error_of(self.mapping, PINNED), before)


class AfterAnError(Registration):
    def test_only_the_persistent_right_empties_the_cache(self):
        machine.expect_kernel_message(DISK_ERRORS)
        volume, piece = self.raw()
        mapping = self.own(Mapping([piece]))
        with volume.failing():
            mapping.view[0] = 1
            self.assertFalse(write_back(piece.path))
        self.assertEqual(mapping.view[0], 1)
        for access in ON_DEMAND, Access.VOLATILE | Access.ON_DEMAND:
            self.assertEqual(self.error_of(mapping, access), 0)
            self.assertTrue(mapping.is_present())
        self.assertEqual(self.error_of(mapping, ON_DEMAND | Access.PERSISTENT), 0)
        self.assertFalse(mapping.is_present())
