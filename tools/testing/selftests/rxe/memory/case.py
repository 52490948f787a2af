# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The two verdicts on a persistent registration."""

import errno
from contextlib import closing

from pyverbs.pyverbs_error import PyverbsRDMAError

from oracle.tracing import HOST_FLUSH, WRITE_BACK, Trace
from rig.case import Case
from rig.device import Access, Region, Span
from rig.mapping import Mapping, Piece
from rig.qp import GLOBAL, PERSISTENT, Qp, Status


class MemoryCase(Case):
    paging = Access(0)

    def write_and_flush(self, region: Region, placement: int) -> Status:
        requester, _ = self.pair()
        data = self.random.randbytes(min(100, region.whole.length))
        span = region.span(region.whole.length - len(data), len(data))
        requester.write(self.ram(device=self.initiator).store(0, data), span)
        requester.flush(span, placement)
        self.assert_succeed(requester)
        self.assertEqual(region.view[-len(data):], data)
        return requester.statuses()[0]

    def assert_granted(self, mapping: Mapping, start: int = 0,
                       length: int | None = None) -> None:
        with self.counting(persistent_refused=0, flush_persistent=1):
            with closing(Region(self.target, mapping, Access.DURABLE | self.paging,
                                start, length)) as region:
                self.assertEqual(self.write_and_flush(region, PERSISTENT),
                                 Status.SUCCESS)

    def assert_refused(self, reason: str, mapping: Mapping, start: int = 0,
                       length: int | None = None) -> None:
        """With a reason; and the memory still serves a global FLUSH."""
        with self.counting(persistent_refused=1):
            with self.assertRaises(PyverbsRDMAError) as refusal:
                self.own(Region(self.target, mapping, Access.DURABLE | self.paging,
                                start, length))
        self.assertEqual(refusal.exception.error_code, errno.EINVAL)
        self.assertRegex(self.target.refusal(), rf"\A.*({reason}).*\n\Z")
        with closing(Region(self.target, mapping, Access.VOLATILE | self.paging,
                            start, length)) as region:
            self.assertEqual(self.write_and_flush(region, GLOBAL),
                             Status.SUCCESS)
            self.assertEqual(self.write_and_flush(region, PERSISTENT),
                             Status.REM_ACCESS_ERR)

    def assert_host_flush_is_awaited(self, span: Span) -> None:
        requester, _ = self.pair()
        trace = self.own(Trace(WRITE_BACK, HOST_FLUSH))
        requester.flush(span, PERSISTENT)
        self.assert_succeed(requester)
        trace.mark("completion")
        events = trace.take()
        self.assertEqual([event.name for event in events[-2:]],
                         ["host_flush", "tracing_mark_write"])
        self.assertEqual(events[-2]["error"], 0)


class OnDemandCase(MemoryCase):
    paging = Access.ON_DEMAND

    def region_over(self, *pieces: Piece) -> Region:
        return self.durable(*pieces, access=Access.DURABLE | self.paging)

    def write(self, span: Span) -> tuple[Qp, bytes]:
        """On a new connection, which is returned with the data."""
        requester, _ = self.pair()
        data = self.random.randbytes(span.length)
        requester.write(self.ram(span.length, device=self.initiator).store(0, data), span)
        self.assert_succeed(requester)
        return requester, data
