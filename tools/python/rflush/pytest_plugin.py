# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The `powercut` fixture, which finds missing flushes with rflush-powercut."""

import contextlib
import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import pytest

__all__ = ["Command", "Exploration", "PowerCut", "Update"]

# A line for the shell, or a list of words.
Command: TypeAlias = str | Sequence[str | os.PathLike[str]]

_FOUND = 6


class Update(NamedTuple):
    """Bytes that no flush has made safe. The offset counts from the start of the region."""

    file: str
    offset: int
    length: int
    operation: str
    near_miss: str


class Exploration(NamedTuple):
    """How many cuts the check survived, and at how many points of the workload."""

    cuts: int
    points: int


def _line(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(map(os.fsdecode, command))


class PowerCut:
    """Power cuts on one RDMA device. They destroy data in all of its persistent regions."""

    def __init__(self, device: str) -> None:
        self.device = device

    def at_risk(self) -> list[Update]:
        """The updates that a cut could lose now."""
        return self._updates("at risk", self._run("report", "--json", allow=_FOUND))

    def assert_flushed(self) -> None:
        """Fail the test if any update is at risk, or if there has been none."""
        __tracebackhide__ = True
        summary = json.loads(self._run("report", "--json", allow=_FOUND).splitlines()[-1])
        if summary["updates"]:
            pytest.fail(self._run("report", allow=_FOUND))
        if not summary["updated"]:
            pytest.fail(f"no persistent memory was updated through {self.device}")

    def cut(self, seed: int | None = None) -> list[Update]:
        """Lose all that is at risk, or with a seed some of it, and return what was lost.

        The device's connections stay silent for good. Servers live on, and take new ones.
        """
        lose = ["all"] if seed is None else ["some", "--seed", str(seed)]
        return self._updates("lost", self._run("cut", "--json", "--lose", *lose))

    def explore(self, *, run: Command, check: Command, reset: Command | None = None,
                sample: int | None = None, states: int | None = None, seed: int | None = None,
                timeout: int | None = None) -> Exploration:
        """Repeat `run` with a cut at each point, and fail the test if `check` fails after one.

        Each cut kills the processes that serve persistent memory on the device, so the test's
        own must not. The options are those of `rflush-powercut explore`.
        """
        __tracebackhide__ = True
        options = {"run": _line(run), "check": _line(check), "reset": reset and _line(reset),
                   "sample": sample, "states": states, "seed": seed, "timeout": timeout}
        output = self._run("explore", "--json", *(
            word for name, value in options.items() if value is not None
            for word in (f"--{name}", str(value))), allow=_FOUND)
        events = [json.loads(line) for line in output.splitlines()]
        if events[-1]["event"] != "explored":
            pytest.fail("\n".join(_describe(event) for event in events
                                  if event["event"] != "passed"))
        return Exploration(events[-1]["cuts"], events[-1]["points"])

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Track the device's updates. The fixture does this for each test."""
        self._run("watch")
        try:
            yield
        finally:
            self._run("stop")

    def _run(self, command: str, *arguments: str, allow: int = 0) -> str:
        __tracebackhide__ = True
        done = subprocess.run(["rflush-powercut", command, self.device, *arguments], check=False,
                              capture_output=True, text=True, errors="replace")
        if done.returncode not in (0, allow):
            raise RuntimeError(f"rflush-powercut {command} ended with status {done.returncode}:\n"
                               f"{done.stderr}")
        return done.stdout

    @staticmethod
    def _updates(kind: str, output: str) -> list[Update]:
        return [Update(*(event[name] for name in Update._fields))
                for event in map(json.loads, output.splitlines()) if event["event"] == kind]


def _describe(event: dict[str, object]) -> str:
    update = "{event}: {length} bytes at offset {offset} of {file}, by {operation}"
    if event.get("near_miss", "none") != "none":
        update += "; a FLUSH came close ({near_miss})"
    return {"failed": "a power cut at point {point}, {where}: the check {check}\n{output}",
            "lost": update,
            "at risk": update,
            "replay": "replay: {command}",
            "unreachable": "{bytes} bytes were at risk when their region went away; flush them, "
                           "or leave the server running",
            }.get(str(event["event"]), "{0}").format(event, **event)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--powercut-device", metavar="DEV",
                     help="the RDMA device whose persistent regions `powercut` may destroy")


@pytest.fixture
def powercut(request: pytest.FixtureRequest) -> Iterator[PowerCut]:
    """Power cuts on the device of --powercut-device. Without that option, the test is skipped."""
    device = request.config.getoption("--powercut-device")
    if device is None:
        pytest.skip("power cuts destroy data: name a disposable device with --powercut-device")
    cuts = PowerCut(device)
    with cuts.watching():
        yield cuts
