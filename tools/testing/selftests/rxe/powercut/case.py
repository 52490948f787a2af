# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A test whose target device is watched."""

import json
import struct
import subprocess
from typing import Any

from kselftest import machine
from memory.case import OnDemandCase
from rig.device import Region, Span
from rig.qp import PERSISTENT, Qp

Event = dict[str, Any]
OWNER_FILE = "/proc/driver/rxe_flush"
WILL_STORE, PERSISTED = 1, 2
AT_RISK = 6


def tell_driver(what: int, span: Span, value: bytes = bytes(8)) -> None:
    with open(OWNER_FILE, "wb", buffering=0) as file:
        file.write(struct.pack("=QQQ8s", what, span.address, span.length, value))


class WatchedCase(OnDemandCase):
    def setUp(self) -> None:
        machine.need_scratch()
        machine.need_program("rflush-powercut", "rxe-flush-tools")
        self.source = self.ram(device=self.initiator)
        self.powercut("watch")
        self.addCleanup(subprocess.call, ["rflush-powercut", "stop", machine.device()])

    def powercut(self, command: str, *options: str | int, status: int = 0) -> list[Event]:
        done = subprocess.run(["rflush-powercut", "--json", command, machine.device(),
                               *map(str, options)], capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return [json.loads(line) for line in (done.stdout + done.stderr).splitlines()]

    def at_risk(self, *fields: str) -> list[tuple[Any, ...]]:
        return [tuple(event.get(field) for field in fields)
                for event in self.powercut("report", status=AT_RISK) if event["event"] == "at risk"]

    def cut(self, seed: int | None = None) -> list[Event]:
        return self.powercut("cut", "--lose", *(["all"] if seed is None else
                                                ["some", "--seed", str(seed)]))

    def put(self, requester: Qp, region: Region, offset: int, data: bytes) -> Span:
        span = region.span(offset, len(data))
        requester.write(self.source.store(0, data), span)
        self.assert_succeed(requester)
        return span

    def flush(self, requester: Qp, span: Span, placement: int = PERSISTENT) -> None:
        requester.flush(span, placement)
        self.assert_succeed(requester)
