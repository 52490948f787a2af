# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Block devices of the device mapper, which can stall and fail."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from kselftest import machine
from kselftest.shell import run

SECTOR = 512


class Volume:
    """One target over the whole device. Its line in the table begins with the target's name."""

    def __init__(self, name: str, size: int, target: str) -> None:
        self.name = f"rxe-{name}-{os.getpid()}"
        self.path = f"/dev/mapper/{self.name}"
        self.size = size
        self._target = target
        self._open = True
        if not os.path.exists("/sys/class/misc/device-mapper"):
            machine.expect_kernel_message("CONFIG_IMA_DISABLE_HTABLE")
            run("modprobe", "dm_mod")
        self._dmsetup("create", "--table", self._table(target))
        self._dmsetup("mknodes")

    def _table(self, target: str) -> str:
        return f"0 {self.size // SECTOR} {target}"

    def _dmsetup(self, command: str, *arguments: str) -> None:
        run("dmsetup", command, "--noudevsync", self.name, *arguments)

    def _become(self, target: str) -> None:
        self._dmsetup("load", "--table", self._table(target))
        self._dmsetup("resume", "--nolockfs", "--noflush")

    @contextmanager
    def failing(self) -> Iterator[None]:
        """For a linear volume: writes and cache flushes fail, and reads still work."""
        self._become(f"{self._target.replace('linear', 'flakey')} 0 3600 1 error_writes")
        try:
            yield
        finally:
            self._become(self._target)

    @contextmanager
    def dead(self) -> Iterator[None]:
        """Every access fails."""
        self._become("error")
        try:
            yield
        finally:
            self._become(self._target)

    @contextmanager
    def stalled(self) -> Iterator[None]:
        self._dmsetup("suspend", "--nolockfs", "--noflush")
        try:
            yield
        finally:
            self._dmsetup("resume")

    def message(self, text: str) -> None:
        self._dmsetup("message", "0", text)

    def close(self) -> None:
        if self._open:
            self._open = False
            self._dmsetup("remove", "--retry")


def slice_of(disk: str, name: str, offset: int, size: int) -> Volume:
    return Volume(name, size, f"linear {disk} {offset // SECTOR}")
