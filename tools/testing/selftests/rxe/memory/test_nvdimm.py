# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An NVDIMM, alone, next to RAM, and behind windows."""

import pyverbs.enums as e
from pyverbs.mr import MW

from memory.case import MemoryCase
from rig.device import Access
from rig.mapping import DAX_ALIGNMENT, Mapping, Piece
from rig.qp import GLOBAL, PERSISTENT, WHOLE_REGION, Status

RAM = Piece(DAX_ALIGNMENT)


class Nvdimm(MemoryCase):
    def test_device_dax_is_granted(self):
        mapping = self.own(Mapping([self.dax.chunk(2), self.dax.chunk(0)]))
        self.assert_granted(mapping)
        self.assert_granted(mapping, DAX_ALIGNMENT - 1, 2)

    def test_one_byte_of_ram_at_either_end_is_refused(self):
        mapping = self.own(Mapping([RAM, self.dax.chunk(), RAM]))
        self.assert_granted(mapping, RAM.size, DAX_ALIGNMENT)
        self.assert_refused("RAM", mapping, RAM.size - 1, DAX_ALIGNMENT)
        self.assert_refused("RAM", mapping, RAM.size + 1, DAX_ALIGNMENT)

    def test_ram_in_the_middle_is_refused(self):
        self.assert_refused("RAM", self.own(Mapping(
            [self.dax.chunk(0), RAM, self.dax.chunk(1)])))


class Window(MemoryCase):
    def bind(self, region, access):
        """A window on the region's second page, and the bind's status."""
        self.requester, responder = self.pair()
        window = self.own(MW(self.target.pd, e.IBV_MW_TYPE_2))
        span = responder.bind(window, region, region.span(4096, 4096), access)
        return span, responder.statuses()[0]

    def flush(self, *arguments):
        self.requester.flush(*arguments)
        return self.requester.statuses()[0]

    def test_it_cannot_make_ram_persistent(self):
        span, bound = self.bind(self.ram(), Access.REMOTE)
        if bound == Status.SUCCESS:
            self.assertEqual(self.flush(span, PERSISTENT),
                             Status.REM_ACCESS_ERR)
        else:
            self.assertEqual(bound, Status.MW_BIND_ERR)

    def test_it_flushes_inside_its_bounds_only(self):
        region = self.durable()
        for offset, length in (-1, 2), (1, 4096), (4096, 1):
            span, _ = self.bind(region, Access.PERSISTENT)
            self.assertEqual(self.flush(span, PERSISTENT), Status.SUCCESS)
            self.assertEqual(self.flush(span.part(offset, length), PERSISTENT),
                             Status.REM_ACCESS_ERR)

    def test_it_grants_its_own_rights_and_not_its_regions(self):
        span, _ = self.bind(self.durable(), Access.GLOBAL)
        self.assertEqual(self.flush(span, GLOBAL), Status.SUCCESS)
        self.assertEqual(self.flush(span, PERSISTENT, WHOLE_REGION),
                         Status.REM_ACCESS_ERR)
