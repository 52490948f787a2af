# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Tests that each produce the cause which they are named after."""

import json
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import contextmanager

from pyverbs.pyverbs_error import PyverbsError

from kselftest.waiting import wait_until
from lab.case import Event, LabCase, lab, need_lab
from rig.qp import Qp, Status

CODES: dict[str, int] = {}
_logs: list[str] = []


def follow() -> None:
    """A module's set-up: one `why --follow` serves all of its tests."""
    need_lab()
    CODES.update((event["cause"], event["code"]) for event in lab("explain").events)
    log = unittest.enterModuleContext(tempfile.NamedTemporaryFile())
    process = subprocess.Popen(["rxe-lab", "--json", "why", "--follow"], stdout=log)
    unittest.addModuleCleanup(process.wait)
    unittest.addModuleCleanup(process.terminate)
    _logs.append(log.name)


class CauseCase(LabCase):
    def setUp(self) -> None:
        self.cause = self.id().rpartition(".test_")[2].partition("__")[0]
        self._log = self.enterContext(open(_logs[-1], errors="replace"))
        self._log.seek(0, 2)
        self._heard = ""

    def told(self, text: str = "", **fields: object) -> Event:
        """Wait for an incident with the test's cause, these fields, and this in its sentence."""
        found: list[Event] = []

        def is_told() -> bool:
            self._heard += self._log.read()
            found[:] = [event for event in map(json.loads, (
                line for line in self._heard.split("\n")[:-1] if line.startswith('{"cause"')))
                if event["cause"] == self.cause and text in event["text"]
                and fields.items() <= event.items()]
            return bool(found)

        try:
            wait_until(is_told, f"the cause {self.cause} with '{text}' and {fields}", 20)
        finally:
            print(self._heard)
        self.assertNotRegex(found[-1]["text"], "[{}]")
        return found[-1]

    def fails(self, qp: Qp, status: Status, cause: str = "") -> None:
        """The next completion has this status, and the cause as its vendor_err."""
        (completion,) = qp.completions(1)
        self.assertEqual((Status(completion.status), hex(completion.vendor_err)),
                         (status, hex(CODES[cause or self.cause])))

    @contextmanager
    def refused(self, text: str, **fields: object) -> Iterator[None]:
        with self.assertRaises((PyverbsError, OSError)):
            yield
        self.told(text, outcome="refused", **fields)
