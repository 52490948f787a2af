# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running programs from a test. The runner bounds their time and ends those left over."""

import contextlib
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .waiting import wait_until

Word = str | int | Path


class Process:
    def __init__(self, *command: Word) -> None:
        words = [str(word) for word in command]
        self._name = shlex.join(words)
        self._log = tempfile.NamedTemporaryFile(prefix="rxe-selftest-")
        print("+", self._name, flush=True)
        self.popen = subprocess.Popen(words, stdout=self._log, stderr=subprocess.STDOUT)

    def output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def finish(self) -> str:
        """Wait for a successful end, and return all that was printed."""
        if self.popen.wait() != 0:
            raise AssertionError(
                f"{self._name} ended with {self.popen.returncode}:\n{self.output()}")
        return self.output()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Like wait_until(), but give up as soon as the program has ended."""
        wait_until(lambda: self.popen.poll() is not None or condition(), what)
        if self.popen.poll() is not None and not condition():
            raise AssertionError(f"{self._name} ended while the test waited for {what}")


def run(*command: Word) -> str:
    return Process(*command).finish()


@contextlib.contextmanager
def background(*command: Word) -> Iterator[Process]:
    process = Process(*command)
    try:
        yield process
    finally:
        process.popen.kill()
        process.popen.wait()
        # A test's clean-ups do not learn that it has failed. The runner shows this only if it has.
        print(f"{command[0]} in the background printed:\n{process.output()}", flush=True)
