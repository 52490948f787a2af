# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A directory of tests, run by a server that starts once and forks for each of them.

Starting a program costs more under emulation than most tests do. The servers are serve.py
and fixtures/main.cpp. They read one test name per line, and mix these lines, each opened by
MARK, into the tests' output:

    test NAME, ready    the list of tests, and its end
    pid N               a test has begun, in the process group N
    skip REASON         why it is about to exit with 4
    expect REGEX        a kernel message that it provokes on purpose
    exit N              it has ended; N is negative for a signal
"""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from .ktap import Outcome, Verdict

MARK = "\x1e"
START_SECONDS = 300
KILL_SECONDS = 60


class GroupError(Exception):
    pass


def tell_runner(word: str, text: str | int = "") -> None:
    print(f"{MARK}{word} {text}", flush=True)


def _program(directory: Path) -> Path:
    return directory / f"rxe_test_{directory.name}"


def _is_compiled(directory: Path) -> bool:
    return _program(directory).exists() or any(directory.glob("*_test.cpp"))


def discover(root: Path) -> list[Path]:
    """The groups under root. The compiled ones come first: they are quick and basic."""
    found = [d for d in root.iterdir()
             if d.is_dir() and (_is_compiled(d) or any(d.glob("test_*.py")))]
    return sorted(found, key=lambda d: (d.name != "verbs", not _is_compiled(d), d.name))


def _server(directory: Path) -> list[str]:
    if not _is_compiled(directory):
        return [sys.executable, "-m", "kselftest.serve", str(directory)]
    program = _program(directory)
    found = shutil.which(str(program)) or shutil.which(program.name)
    if not found:
        raise GroupError(f"{program.name} is not on PATH: 'make run_tests' builds and runs it")
    return [found, "--serve"]


class Group:
    def __init__(self, directory: Path) -> None:
        self.name = directory.name
        self.tests: list[str] = []
        self.stuck = False
        self._unread = b""
        self._running = 0
        self._server = subprocess.Popen(
            _server(directory), cwd=directory.parent, bufsize=0, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True)

    def __enter__(self) -> Self:
        output: list[str] = []
        with contextlib.suppress(TimeoutError, EOFError):
            for word, text in self._messages(START_SECONDS, output):
                if word == "ready":
                    return self
                self.tests.append(text)
        self._server.kill()
        raise GroupError("\n# ".join([f"cannot load the tests of {self.name}", *output]))

    def __exit__(self, *exception: object) -> None:
        self._kill_test()
        self.finish()

    def finish(self) -> list[str]:
        """Let the server clean up and end. Returns its output if that goes wrong."""
        if self._server.returncode is not None:
            return []
        try:
            output = self._server.communicate(timeout=0 if self.stuck else KILL_SECONDS)[0]
        except subprocess.TimeoutExpired:
            os.killpg(self._server.pid, signal.SIGKILL)
            output = b"it does not end"
        status = self._server.wait()
        return [*output.decode(errors="replace").splitlines(), f"status {status}"] if status else []

    def run(self, test: str, seconds: float) -> Outcome:
        assert self._server.stdin
        self._server.stdin.write(f"{test}\n".encode())
        outcome = Outcome()
        if not self._follow(outcome, seconds):
            self._kill_test()
            self.stuck = not self._follow(outcome, KILL_SECONDS)
            outcome.fail(f"timed out after {seconds:g} s")
        self._kill_test()
        return outcome

    def _follow(self, outcome: Outcome, seconds: float) -> bool:
        """Record what the running test reports. False if it does not end in time."""
        try:
            for word, text in self._messages(seconds, outcome.output):
                if word == "pid":
                    self._running = int(text)
                elif word == "skip":
                    outcome.reason = text
                elif word == "expect":
                    outcome.expected_messages.append(text)
                elif word == "exit":
                    _judge(outcome, int(text))
                    break
        except TimeoutError:
            return False
        except EOFError:
            raise GroupError(f"the server of {self.name} has died") from None
        return True

    def _messages(self, seconds: float, output: list[str]) -> Iterator[tuple[str, str]]:
        deadline = time.monotonic() + seconds
        while True:
            plain, marked, message = self._read_line(deadline).partition(MARK)
            if plain:
                output.append(plain)
            if marked:
                word, _, text = message.partition(" ")
                yield word, text

    def _read_line(self, deadline: float) -> str:
        assert self._server.stdout
        while b"\n" not in self._unread:
            remaining = deadline - time.monotonic()
            if remaining <= 0 or not select.select([self._server.stdout], [], [], remaining)[0]:
                raise TimeoutError
            if not (more := self._server.stdout.read(65536)):
                raise EOFError
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def _kill_test(self) -> None:
        """End the test, and whatever it has left running."""
        if self._running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._running, signal.SIGKILL)
        self._running = 0


def _judge(outcome: Outcome, status: int) -> None:
    if status == Verdict.SKIP.value and outcome.reason:
        outcome.verdict = Verdict.SKIP
    elif status < 0:
        outcome.fail(f"ended by a signal: {signal.strsignal(-status)}")
    elif status != Verdict.PASS.value:
        outcome.fail(f"exit status {status}")
