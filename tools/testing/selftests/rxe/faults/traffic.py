# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A connection whose send queue is kept full."""

import os
import signal
from collections.abc import Callable

from kselftest.waiting import wait_until
from rig.case import Case
from rig.device import Region
from rig.mapping import KIB
from rig.qp import GLOBAL, Settings, Status

_MESSAGE = 256 * KIB
_ROUND = 4
_DEPTH = 8 * _ROUND
_SOON_GIVES_UP = Settings(timeout=15, retries=5)


class Traffic:
    """There is far more queued than one doorbell runs, so the driver's
    workers are busy with it while the test does something else."""

    def __init__(self, case: Case, remote: Region | None = None,
                 placement: int = GLOBAL, settings: Settings = _SOON_GIVES_UP) -> None:
        self.remote = remote or case.ram(2 * _MESSAGE)
        self.local = case.ram(2 * _MESSAGE, device=case.initiator)
        self.local.store(0, b"w" * _MESSAGE)
        self.requester, self.responder = case.pair(settings)
        self.statuses: list[Status] = []
        self._placement = placement
        self._posted = 0

    def _collect(self) -> None:
        self.statuses += [Status(wc.status) for wc in self.requester.poll()]

    def top_up(self) -> None:
        self._collect()
        span = self.remote.span(0, _MESSAGE)
        with self.requester.batch():
            while self._posted - len(self.statuses) < _DEPTH:
                self.requester.write(self.local.span(0, _MESSAGE), span)
                self.requester.flush(span, self._placement)
                self.requester.atomic_write(span, b"w" * 8)
                self.requester.read(self.local.span(_MESSAGE, _MESSAGE), span)
                self._posted += _ROUND

    def first_error(self) -> Status | None:
        return next(filter(None, self.statuses), None)

    def run(self, completions: int = _ROUND) -> None:
        """Until that many more requests are done, or one has failed."""
        goal = len(self.statuses) + completions

        def reached() -> bool:
            self.top_up()
            return len(self.statuses) >= goal or bool(self.first_error())

        wait_until(reached, "traffic")

    def drain(self) -> None:
        """Every request must complete, one way or the other."""
        def drained() -> bool:
            self._collect()
            return len(self.statuses) == self._posted

        wait_until(drained, "the send queue to drain")


def kill_under_traffic(case: Case, start: Callable[[], Traffic]) -> None:
    """Start traffic in another process, and kill that once it flows."""
    ready, tell = os.pipe()
    if not (child := os.fork()):
        try:
            traffic = start()
            os.write(tell, b"!")
            traffic.run(10**9)
        finally:
            os._exit(1)
    os.close(tell)
    case.assertEqual(os.read(ready, 1), b"!")
    os.kill(child, signal.SIGKILL)
    case.assertEqual(os.waitpid(child, 0)[1], signal.SIGKILL)
