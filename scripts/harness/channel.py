# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Commands running in a guest; guest/commands.py is the other end."""

import codecs
import contextlib
import os
import re
import signal
import socket
import struct
import threading
from collections.abc import Callable, Mapping, Sequence

from .host import Failure

_HEADER = struct.Struct("!cII")
Echo = Callable[[str], object]


class Process:
    """A command in a guest. Its output is stdout and stderr as they come."""

    # How the guest connects the standard streams.
    mode = "merged"

    def __init__(self, channel: "Channel", command: str, echo: Echo | None = None) -> None:
        self.command = command
        self.status: int | None = None
        self._channel = channel
        self._echo = echo
        self._chunks: list[str] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._number = channel.register(self)

    def start(self, words: Sequence[str], folder: str, environment: Mapping[str, str]) -> None:
        parts = [self.mode, folder, str(len(words)), *words, *map("=".join, environment.items())]
        self._channel.send(b"R", self._number, b"\0".join(map(os.fsencode, parts)))

    @property
    def output(self) -> str:
        return "".join(self._chunks)

    def wait(self, timeout: float | None = 300,
             check: bool = True) -> "Process":
        """Wait for the end; with check, any status but 0 is a failure."""
        self._until(lambda: False, timeout, "end")
        if check and self.status:
            raise Failure(f"`{self.command}` ended with status {self.status}:"
                          f"\n{self.output}")
        return self

    def wait_while_talking(self, silence: float) -> None:
        """Wait for the end, however long, unless the output stops."""
        while self.status is None:
            heard = len(self._chunks)
            self._until(lambda: len(self._chunks) > heard, silence, "go on")

    def wait_for(self, pattern: str, timeout: float = 300) -> re.Match[str]:
        """Wait until the output matches a regular expression."""
        search = re.compile(pattern, re.MULTILINE).search
        self._until(lambda: bool(search(self.output)), timeout,
                    f"print {pattern!r}")
        if found := search(self.output):
            return found
        raise Failure(f"`{self.command}` ended with status {self.status} and "
                      f"never printed {pattern!r}:\n{self.output}")

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signal the command and its children."""
        self._channel.send(b"K", self._number, b"%d" % number)

    def _until(self, done: Callable[[], bool], timeout: float | None,
               goal: str) -> None:
        def settled() -> bool:
            return self.status is not None or done()

        channel = self._channel
        with channel.changed:
            channel.changed.wait_for(lambda: settled() or channel.closed,
                                     timeout)
            if settled():
                return
        why = "the guest died" if channel.closed else f"{timeout} s passed"
        raise Failure(f"waiting for `{self.command}` to {goal}, {why}. Its "
                      f"output:\n{self.output[-8000:]}\n{channel.autopsy()}")

    def deliver(self, kind: bytes, data: bytes) -> None:
        if kind == b"X":
            self.status = int(data)
            return
        self._chunks.append(self._decoder.decode(data))
        if self._echo:
            self._echo(self._chunks[-1])


class Channel:
    """The host's end of one boot's command port."""

    def __init__(self, port: socket.socket,
                 autopsy: Callable[[], str]) -> None:
        self.autopsy = autopsy
        self.changed = threading.Condition()
        self.closed = False
        self._port = port
        self._sending = threading.Lock()
        self._processes: list[Process] = []
        self.boot = Process(self, "boot")
        threading.Thread(target=self._listen, daemon=True).start()

    def register(self, process: Process) -> int:
        with self.changed:
            self._processes.append(process)
            return len(self._processes) - 1

    def send(self, kind: bytes, number: int, data: bytes) -> None:
        # Whoever waits for the answer is told that the guest has died.
        with self._sending, contextlib.suppress(OSError):
            self._port.sendall(_HEADER.pack(kind, number, len(data)) + data)

    def _listen(self) -> None:
        with contextlib.suppress(OSError), self._port, \
                self._port.makefile("rb") as stream:
            while len(header := stream.read(_HEADER.size)) == _HEADER.size:
                kind, number, length = _HEADER.unpack(header)
                if len(data := stream.read(length)) < length:
                    break
                with self.changed:
                    self._processes[number].deliver(kind, data)
                    self.changed.notify_all()
        with self.changed:
            self.closed = True
            self.changed.notify_all()
