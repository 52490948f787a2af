# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A command in a guest, joined to this process's standard streams or to its terminal."""

import contextlib
import fcntl
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator

from .channel import Channel, Process

_DESCRIPTORS = {b"O": 1, b"E": 2}


def has_terminal() -> bool:
    """Whether all three streams are a terminal, and this process is in its foreground."""
    try:
        return all(os.tcgetpgrp(stream) == os.getpgrp() for stream in range(3))
    except OSError:
        return False


class Attached(Process):
    """Its output is passed on byte for byte, and not kept."""

    def __init__(self, channel: Channel, command: str, terminal: bool) -> None:
        super().__init__(channel, command)
        self.mode = "terminal" if terminal else "pipes"
        self._input_taken = threading.Semaphore(0)
        if terminal:
            self._send_size()

    def deliver(self, kind: bytes, data: bytes) -> None:
        if kind == b"A":
            self._input_taken.release()
        elif kind in _DESCRIPTORS:
            self._write(kind, data)
        else:
            super().deliver(kind, data)

    def close_input(self) -> None:
        self._channel.send(b"I", self._number, b"")

    @contextlib.contextmanager
    def reading_input(self, all_keys: bool) -> Iterator[None]:
        """Pass standard input on. On a terminal, Ctrl-C goes to the guest only with all_keys."""
        with contextlib.ExitStack() as stack:
            if self.mode == "terminal":
                stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
                (tty.setraw if all_keys else tty.setcbreak)(0, termios.TCSADRAIN)
                signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(
                    target=self._send_size, daemon=True).start())
            # In the background, reading the terminal then fails, and does not stop the run.
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)
            threading.Thread(target=self._copy_input, daemon=True).start()
            yield

    def _send_size(self) -> None:
        self._channel.send(b"W", self._number, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))

    def _copy_input(self) -> None:
        with contextlib.suppress(OSError):
            while select.select([0], [], []) and (data := os.read(0, 1 << 16)):
                self._channel.send(b"I", self._number, data)
                self._input_taken.acquire()
        self.close_input()

    def _write(self, kind: bytes, data: bytes) -> None:
        try:
            while data and select.select([], [_DESCRIPTORS[kind]], []):
                data = data[os.write(_DESCRIPTORS[kind], data):]
        except OSError:  # The reader has gone, so the command gets a broken pipe too.
            self._channel.send(b"C", self._number, kind)
