# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""QEMU's own count of the instructions that a guest has run.

A guest that waits for a NIC or a disk cannot tell that by itself. Its clock runs on meanwhile, and
its idle time, as Linux reports it, includes up to a third of the work.
"""

import json
import socket
from collections.abc import Callable
from typing import Any, Self

from harness.host import Failure


class Counter:
    """Give `qemu_args` and `qemu_fd` to one guest."""

    def __init__(self) -> None:
        self._ours, self._theirs = socket.socketpair()
        self._ours.settimeout(60)
        self._answers = self._ours.makefile()
        self._is_greeted = False
        self.qemu_fd = self._theirs.fileno()
        self.qemu_args = ["-chardev", f"socket,id=counter,fd={self.qemu_fd}",
                          "-mon", "chardev=counter,mode=control"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for end in self._answers, self._ours, self._theirs:
            end.close()

    def _ask(self, command: str) -> Any:
        self._ours.sendall(json.dumps({"execute": command}).encode())
        # The greeting and events come on the same socket.
        for answer in map(json.loads, self._answers):
            if "return" in answer:
                return answer["return"]
            if "error" in answer:
                break
        raise Failure(f"QEMU has not answered {command}")

    def read(self) -> int:
        if not self._is_greeted:
            self._ask("qmp_capabilities")
            self._is_greeted = True
        return int(self._ask("query-replay")["icount"])

    def during(self, work: Callable[[], object]) -> int:
        before = self.read()
        work()
        return self.read() - before

    def per_operation(self, work: Callable[[int], object], few: int, many: int) -> float:
        """The difference of two runs leaves out the program's start and end."""
        return (self.during(lambda: work(many)) - self.during(lambda: work(few))) / (many - few)
