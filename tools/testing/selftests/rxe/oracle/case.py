# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Run a mix against a region, then hold the trace against the ledger."""

from collections.abc import Callable, Iterator

from oracle.ledger import Ledger
from oracle.mix import Kind, Mix, Request
from oracle.tracing import WRITE_BACK, Trace
from rig.case import Case
from rig.device import Access, Region, Span
from rig.mapping import DAX_ALIGNMENT, Mapping, Piece
from rig.qp import PERSISTENT, RANGE, WHOLE_REGION, Qp

_START = DAX_ALIGNMENT - 400_003
_LENGTH = DAX_ALIGNMENT + 800_029


class OracleCase(Case):
    """The region is unaligned at both ends, and physically out of order."""

    access = Access.DURABLE

    def pieces(self) -> list[Piece]:
        return [self.dax.chunk(i) for i in (4, 2, 0)]

    def setUp(self) -> None:
        mapping = self.own(Mapping(self.pieces()))
        self.region = self.own(Region(self.target, mapping, self.access, _START, _LENGTH))
        seams = [0, _LENGTH, DAX_ALIGNMENT - _START,
                 2 * DAX_ALIGNMENT - _START, -_START % 4096 + 8192]
        self.mix = Mix(self.random, bytes(self.region.view),
                       self.region.whole.address, seams)
        self.trace = self.own(Trace(WRITE_BACK))

    def span(self, request: Request) -> Span:
        return self.region.span(request.extent.start, len(request.extent))

    def flush_arguments(self, request: Request) -> tuple[Span, int, int]:
        if request.kind == Kind.FLUSH_REGION:
            return Span(1, 0, self.region.whole.rkey), PERSISTENT, WHOLE_REGION
        return self.span(request), PERSISTENT, RANGE

    def announce(self, request: Request, responder: Qp) -> None:
        """Call before the request can possibly arrive."""
        if request.kind == Kind.SEND:
            responder.receive(self.span(request))
        if not request.is_flush:
            self.trace.mark(f"update {request.number}")

    def judge(self, answered: Callable[[], Iterator[Request]]) -> None:
        """Any event but an update or a write-back is an answer."""
        ledger = Ledger(self.region)
        violations: list[str] = []
        judged = 0
        for event in self.trace.take():
            if event.name == "write_back":
                ledger.written_back(event["at"], event["size"])
            elif event.text.startswith("update "):
                update = self.mix.requests[int(event.text.split()[1])]
                ledger.update_issued(update.number, update.extent)
            else:
                for flush in answered():
                    violations += ledger.violations(flush.number, flush.extent)
                    judged += 1
        self.assertEqual(judged, sum(r.is_flush for r in self.mix.requests))
        self.assertGreater(ledger.lines_checked, judged)
        self.assertTrue(self.region.view == self.mix.contents, "wrong data")
        if violations:
            self.fail(f"{len(violations)} violations; first: {violations[0]}")
