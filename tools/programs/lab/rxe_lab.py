# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The pytest fixture `rxe_lab`, which puts a command, or the test's own process, under rxe-lab."""

import contextlib
import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, TypeAlias

import pytest

__all__ = ["Command", "Incident", "Lab", "Run"]

# A line for the shell, or a list of words.
Command: TypeAlias = str | Sequence[str | os.PathLike[str]]
# One line of `rxe-lab --json`.
Incident: TypeAlias = dict[str, Any]

_FOUND = 6


@dataclass
class Run:
    """What has happened under rxe-lab. The output has the command's errors mixed in."""

    status: int = 0
    output: str = ""
    incidents: list[Incident] = field(default_factory=list)

    @property
    def causes(self) -> list[str]:
        return [incident["cause"] for incident in self.incidents]


def _words(command: Command) -> list[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else [*map(os.fsdecode, command)]


def _options(faults: Sequence[str], options: Mapping[str, object]) -> list[str]:
    """strict=True is --strict, and ignore=["a", "b"] is --ignore a --ignore b."""
    words = []
    for name, given in {"fault": faults, **options}.items():
        if name in ("check", "reset") and isinstance(given, list | tuple):
            given = shlex.join(_words(given))
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words.append(f"--{name.replace('_', '-')}" + f"={value}" * (value is not True))
    return words


def _program(*words: str) -> list[str]:
    needs_root = words[0] in ("run", "explore") and os.geteuid() != 0
    return [*(["sudo", "--non-interactive", "--preserve-env"] if needs_root else []),
            "rxe-lab", "--json", *words]


def _call(*words: str, allow: int = 0) -> list[Incident]:
    __tracebackhide__ = True
    done = subprocess.run(_program(*words), capture_output=True, text=True, errors="replace")
    if done.returncode not in (0, allow):
        raise RuntimeError(f"rxe-lab {words[0]} ended with {done.returncode}:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def _describe(event: Incident) -> str:
    form = {"failed": "at {rule},nth={point}: {what}\n{output}", "replay": "replay: {command}",
            "unfired": "the rule '{rule}' never fired: {candidates} fitted it",
            "findings": "strict mode has findings"}.get(event.get("event", ""), "{text}")
    return (form + "\n    fix: {advice}" * ("finding" in event)).format(**event)


def _conclude(run: Run, log: IO[str], findings: bool) -> None:
    __tracebackhide__ = True
    events = [json.loads(line) for line in log]
    run.incidents = [event for event in events if "cause" in event]
    if wrong := [event for event in events if event.get("event") == "unfired" or (
            not findings and ("finding" in event or event.get("event") == "findings"))]:
        pytest.fail("\n".join(map(_describe, wrong)))


class Lab:
    """Each call takes rules, and then the options of rxe-lab as keywords."""

    def run(self, command: Command, *faults: str, findings: bool = False, **options: object) -> Run:
        """Fail the test if a rule never fires; or at a finding, unless `findings` expects some."""
        __tracebackhide__ = True
        with tempfile.NamedTemporaryFile("r") as log:
            done = subprocess.run(
                _program("run", "--log", log.name, *_options(faults, options), "--", "/bin/sh",
                         "-c", 'exec "$@" 2>&1', "sh", *_words(command)),
                capture_output=True, text=True, errors="replace")
            if done.stderr:
                raise RuntimeError(f"rxe-lab run has failed:\n{done.stderr}")
            run = Run(done.returncode, done.stdout)
            _conclude(run, log, findings)
        return run

    @contextlib.contextmanager
    def faults(self, *faults: str, findings: bool = False, **options: object) -> Iterator[Run]:
        """As run(), for this process while in the block. The incidents are there afterwards."""
        __tracebackhide__ = True
        run = Run()
        with tempfile.NamedTemporaryFile("r") as log:
            with subprocess.Popen(
                    _program("run", "--log", log.name, "--pid", str(os.getpid()),
                             *_options(faults, options), "--", "/bin/sh", "-c", "echo; read -r _"),
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                    text=True) as session:
                assert session.stdout
                if not session.stdout.readline():
                    raise RuntimeError(f"rxe-lab run has failed:\n{session.communicate()[1]}")
                try:
                    yield run
                finally:
                    session.communicate("\n")
            _conclude(run, log, findings)

    def explore(self, command: Command, *faults: str, **options: object) -> int:
        """Fail the test at a crash, a hang or a failed check. Returns the number of points."""
        __tracebackhide__ = True
        events = _call("explore", *_options(faults, options), "--", *_words(command), allow=_FOUND)
        if events[-1].get("event") != "explored":
            pytest.fail("\n".join(_describe(event) for event in events
                                  if event.get("event") != "passed"))
        return int(events[-1]["points"])

    def release(self, wait: int = 10) -> int:
        """Wait that many seconds for a request to be held, and let all that are go on."""
        return int(_call("release", "--wait", str(wait))[0]["count"])

    def why(self) -> list[Incident]:
        return _call("why")


@pytest.fixture
def rxe_lab() -> Lab:
    return Lab()
