# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A sync that fails once. The `failed_sync` scenario builds a driver in which one can."""

import os
from contextlib import contextmanager
from unittest import SkipTest

from rig import filesystem, spare
from rig.case import Case
from rig.dax import Dax
from rig.device import Access
from rig.filesystem import Filesystem
from rig.mapping import MIB
from rig.qp import PERSISTENT, Status
from rig.system import PARAMETERS, setting


class FailedSync(Case):
    def setUp(self):
        if "RXE_FAIL_SYNCS_BY" not in os.environ:
            raise SkipTest("needs a driver whose syncs can fail; the failed_sync scenario has one")

    @contextmanager
    def failing(self):
        with setting(PARAMETERS / os.environ["RXE_FAIL_SYNCS_BY"], "Y"):
            yield

    def flush(self, region, offset=0):
        """On a new connection."""
        requester, _ = self.pair()
        requester.write(self.ram(device=self.initiator).span(0, 8), region.span(offset, 8))
        requester.flush(region.span(offset, 8), PERSISTENT)
        return requester.statuses(2)[1]

    def assert_failure_stands(self, register, *others, change=lambda: None):
        region = register()
        self.assertEqual(self.flush(region), Status.SUCCESS)
        change()
        with self.failing():
            self.assertEqual(self.flush(region), Status.REM_OP_ERR)
        for affected in region, *others:
            self.assertEqual(self.flush(affected), Status.REM_OP_ERR)
        self.assertEqual(self.flush(register()), Status.SUCCESS)

    def test_a_files_failure_stands_for_every_file_on_its_disk(self):
        files = self.own(Filesystem(filesystem.EXT4))
        file, other = files.sparse_file(MIB), files.sparse_file(MIB, "other")
        access = Access.DURABLE | Access.ON_DEMAND
        self.assert_failure_stands(lambda: self.durable(file, access=access),
                                   self.durable(other, access=access))

    def test_a_failure_to_sync_a_new_length_stands(self):
        file = self.own(Filesystem(filesystem.EXT4_MAP_SYNC)).sparse_file(MIB)

        def register():
            return self.durable(file, access=Access.DURABLE | Access.ON_DEMAND)

        self.assert_failure_stands(register, change=lambda: os.truncate(file.path, 2 * MIB))

    def test_a_failure_stands_for_a_region_in_which_the_file_comes_second(self):
        files = self.own(Filesystem(filesystem.EXT4_MAP_SYNC))
        first, second = files.sparse_file(MIB), files.sparse_file(MIB, "second")
        access = Access.DURABLE | Access.ON_DEMAND
        both, alone = (self.durable(*pieces, access=access)
                       for pieces in ([first, second], [second]))
        self.assertEqual(self.flush(both, MIB), Status.SUCCESS)
        os.truncate(second.path, 2 * MIB)
        with self.failing():
            self.assertEqual(self.flush(alone), Status.REM_OP_ERR)
        self.assertEqual(self.flush(both, MIB), Status.REM_OP_ERR)
        anew = self.durable(first, second, access=access)
        self.assertEqual(self.flush(anew, MIB), Status.SUCCESS)

    def test_a_hosts_failure_stands_for_every_region_on_its_disk(self):
        dax = Dax(spare.dax(spare.VIRTIO))
        self.assert_failure_stands(lambda: self.durable(dax.chunk(0)), self.durable(dax.chunk(1)))
