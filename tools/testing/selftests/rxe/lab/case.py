# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running rxe-lab from a test, and reading what it says."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyverbs.enums as e

from kselftest import machine
from kselftest.shell import Word
from rig.case import Case
from rig.datagram import Datagrams
from rig.qp import Qp, Settings, join

Event = dict[str, Any]
FOUND = 6
NOBODY = 65534
# Retries run out after a few tens of milliseconds.
HASTY = Settings(timeout=10, retries=1)


@dataclass
class Outcome:
    status: int
    events: list[Event]
    output: str

    def named(self, field: str) -> list[Any]:
        return [event[field] for event in self.events if field in event]


def need_lab() -> None:
    machine.need_scratch()
    machine.need_program("rxe-lab", "rxe-lab")


def lab(*words: Word, **options: Any) -> Outcome:
    """With --json. The command's own output must not look like JSON."""
    done = subprocess.run(["rxe-lab", "--json", *map(str, words)], text=True, errors="replace",
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    return Outcome(done.returncode, [json.loads(line) for line in done.stdout.splitlines()
                                     if line.startswith('{"')], done.stdout)


def faults(*rules: str) -> list[str]:
    return [word for rule in rules for word in ("--fault", rule)]


class Session:
    """An `rxe-lab run` that applies to the test's own process."""

    def __init__(self, *options: Word) -> None:
        self._log = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(
            ["rxe-lab", "--json", "run", "--log", self._log.name, "--pid", str(os.getpid()),
             *map(str, options), "--", "sh", "-c", "echo; read -r _"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout and self.process.stdout.readline(), "rxe-lab has not started"

    def end(self) -> Outcome:
        self.process.communicate(b"\n")
        log = Path(self._log.name).read_text()
        return Outcome(self.process.returncode, [*map(json.loads, log.splitlines())], log)


class LabCase(Case):
    def setUp(self) -> None:
        need_lab()

    @contextmanager
    def under(self, *options: Word, status: int = 0) -> Iterator[list[Event]]:
        """The list is filled at the end. By the status, each rule must have fired."""
        session, events = Session(*options), list[Event]()
        try:
            yield events
        finally:
            outcome = session.end()
        self.assertEqual(outcome.status, status, outcome.output)
        events += outcome.events

    def unreliable_pair(self, depth: int = 64) -> tuple[Qp, Qp]:
        sender = self.own(Qp(self.initiator, depth, e.IBV_QPT_UC))
        receiver = self.own(Qp(self.target, depth, e.IBV_QPT_UC))
        join(sender, receiver)
        return sender, receiver

    def datagram_pair(self, depth: int = 64) -> tuple[Datagrams, Datagrams]:
        sender = self.own(Datagrams(self.initiator, depth))
        receiver = self.own(Datagrams(self.target, depth))
        sender.aim(receiver)
        return sender, receiver
