# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Waiting, and the kernel's knobs."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kselftest import machine

PARAMETERS = machine.MODULE / "parameters"


def is_batching() -> bool:
    return (PARAMETERS / "batching").read_text().strip() == "Y"


@contextmanager
def setting(path: Path, value: str) -> Iterator[None]:
    before = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(before)


@contextmanager
def one_cpu() -> Iterator[None]:
    with ExitStack() as offline:
        for cpu in Path("/sys/devices/system/cpu").glob("cpu[1-9]*/online"):
            offline.enter_context(setting(cpu, "0"))
        yield


@contextmanager
def workers_starved() -> Iterator[None]:
    """Stall whatever the driver hands to a workqueue, from outside it.

    Unbound workers are confined to one CPU, bound ones are queued there, and
    the caller occupies it at real-time priority. The scheduler still grants
    them a twentieth of the time, so a stall is long but not endless.
    """
    cpus = os.sched_getaffinity(0)
    with setting(Path("/sys/devices/virtual/workqueue/cpumask"), "1"):
        os.sched_setaffinity(0, {0})
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        try:
            yield
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            os.sched_setaffinity(0, cpus)


def available_memory() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    fields = dict(line.split(":") for line in lines)
    # Free pages that each CPU keeps at hand are not in that figure, and can be many.
    cached = re.findall(r"count: +(\d+)", Path("/proc/zoneinfo").read_text())
    return int(fields["MemAvailable"].split()[0]) * 1024 + sum(map(int, cached)) * mmap.PAGESIZE


def allocated_tasks() -> int:
    """How many tasks the kernel holds, counting those that have ended and are not yet freed."""
    cache = Path("/sys/kernel/slab/task_struct")
    # The objects that each CPU keeps at hand would count as in use.
    (cache / "shrink").write_text("1")
    return int((cache / "objects").read_text().split()[0])
