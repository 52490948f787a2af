# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The order of write-backs, transmissions and marks, as the kernel saw it."""

import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kselftest.shell import run

_TRACEFS = Path("/sys/kernel/tracing")
_GROUP = "rxe_oracle"
_EVENT = re.compile(r" \d+: (\w+): (.*)")
_FIELD = re.compile(r"(\w+)=(0x[0-9a-f]+)\b")

WRITE_BACK = "p:{group}/write_back arch_wb_cache_pmem at=$arg1 size=$arg2"
HOST_FLUSH = "r:{group}/host_flush nvdimm_flush error=$retval:x32"


@dataclass(frozen=True)
class Event:
    name: str
    text: str

    def __getitem__(self, field: str) -> int:
        return int(dict(_FIELD.findall(self.text))[field], 16)


def _edit_probes(line: str) -> None:
    # Truncating this file would delete every probe on the machine.
    fd = os.open(_TRACEFS / "kprobe_events", os.O_WRONLY | os.O_APPEND)
    try:
        os.write(fd, line.encode())
    finally:
        os.close(fd)


class Trace:
    """A private trace buffer. Its probes are all outside the driver."""

    def __init__(self, *probes: str) -> None:
        if not (_TRACEFS / "instances").exists():
            run("mount", "-t", "tracefs", "tracefs", str(_TRACEFS))
        self._buffer = _TRACEFS / "instances" / _GROUP
        with ExitStack() as undo:
            for probe in probes:
                _edit_probes(probe.format(group=_GROUP))
            undo.callback(_edit_probes, f"-:{_GROUP}/")
            self._buffer.mkdir()
            undo.callback(self._buffer.rmdir)
            # One counter for all CPUs gives a total order.
            self._set("trace_clock", "counter")
            self._set("buffer_size_kb", "4096")
            self._set(f"events/{_GROUP}/enable", "1")
            self._marker = undo.enter_context(
                open(self._buffer / "trace_marker", "wb", buffering=0))
            self._undo = undo.pop_all()

    def close(self) -> None:
        self._undo.close()

    def _set(self, name: str, value: str) -> None:
        (self._buffer / name).write_text(value)

    def watch_transmissions(self, netdev: str) -> None:
        """One event for each IPv4 frame, after any segmentation."""
        event = "events/net/net_dev_start_xmit"
        self._set(f"{event}/filter", f'name == "{netdev}" && protocol == 2048')
        self._set(f"{event}/enable", "1")

    def limit_write_backs(self, start: int, end: int) -> None:
        self._set(f"events/{_GROUP}/write_back/filter",
                  f"at >= {start:#x} && at < {end:#x}")

    def mark(self, text: str) -> None:
        self._marker.write(text.encode())

    def take(self) -> list[Event]:
        """Remove and return everything so far."""
        text = (self._buffer / "trace").read_text()
        self._set("trace", "")
        if not re.search(r"entries-written: (\d+)/\1 ", text):
            raise OverflowError("the trace buffer lost events")
        return [Event(*match) for match in _EVENT.findall(text)]
