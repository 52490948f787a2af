# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A log on etcd, with three replicas and default settings: stalls and rates, in guest time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench_rows import Figures, figures_in
from harness.guest import Guest, Pmem
from harness.host import BUILD, Failure, say
from kselftest.waiting import wait_until
from scenarios.failover.lab import ETCD, Event, Lab, between, events

RUNS = 5
REPLICAS = "a", "b", "c"
WRITERS = "w1", "w2"
# On a link without a limit, even a catch-up that held appends up from start to end would be brief.
GIGABIT = "tbf rate 1gbit burst 128k limit 4m"


class Figure(NamedTuple):
    key: str
    title: str
    form: str
    goal: str = ""
    more_is_better: bool = False


FIGURES = [
    Figure("dark", "The longest append when a replica goes dark", "{:.2f} s", "under 1 s"),
    Figure("failover", "From a dead writer's last append to its standby's first", "{:.2f} s",
           "under 5 s"),
    Figure("catch_up_stall", "The longest append while a blank replica catches up", "{:.0f} ms",
           "under 100 ms"),
    Figure("catch_up", "That catch-up, from the link's return", "{:.2f} s"),
    Figure("sixteen", "Appends a second, 16 threads", "{:,.0f}", more_is_better=True),
    Figure("one", "The same, 1 thread", "{:,.0f}", more_is_better=True),
    Figure("plain", "The same, 1 thread of plain `Log`", "{:,.0f}", more_is_better=True),
    Figure("share", "1 thread, `AvailableLog` ÷ `Log`", "{:.0%}", "at least 80%", True),
]


def name(run: int) -> str:
    return f"log {run}"


def _command(lab: Lab, machine: str, work: str) -> str:
    return lab.on(machine, " ".join(["rflush-log-bench", work, lab.etcd_url,
                                     *map(lab.address, REPLICAS)]))


class _Pulse:
    """A writer that appends all the time."""

    def __init__(self, lab: Lab, machine: str) -> None:
        self.machine = machine
        self.process = lab.guest.spawn(_command(lab, machine, "pulse"))

    def reports(self) -> list[Event]:
        return events(self.process.output)

    def watch(self, start: int, in_sync: int, linger: float) -> list[Event]:
        """The reports from number `start` on, until the set has had that size for so long."""
        def has_lasted() -> bool:
            if self.process.status is not None:
                raise Failure(f"the writer has ended:\n{self.process.output[-2000:]}")
            times = [one["at"] for one in self.reports()[start:] if one["in_sync"] == in_sync]
            return bool(times and times[-1] - times[0] >= linger)

        wait_until(has_lasted, f"an in-sync set of {in_sync}", 1800, pause=0.2)
        return self.reports()[start:]


def _replica_goes_and_returns(lab: Lab, writer: _Pulse, replica: str) -> Figures:
    start = len(writer.reports())
    lab.block(between([replica], WRITERS))
    # This takes in the first attempts to connect again.
    dark = writer.watch(start, 2, linger=3)
    lab.operate(f"{lab.plain([replica])} erase --force").wait()
    start = len(writer.reports())
    lab.block([])
    back = writer.watch(start, 3, linger=0.2)
    return {"dark": max(one["longest"] for one in dark),
            "catch_up_stall": 1000 * max(one["longest"] for one in back),
            "catch_up": next(one["at"] for one in back if one["in_sync"] == 3) - back[0]["at"]}


def _writer_dies(lab: Lab, writer: _Pulse, standby: _Pulse) -> Figures:
    """As a machine does, without a word to the servers or to etcd."""
    lab.block(between([writer.machine], [ETCD, *REPLICAS]))
    writer.process.kill()
    writer.process.wait(check=False)
    first = standby.watch(0, 3, linger=0)[0]
    lab.block([])
    return {"failover": first["at"] - writer.reports()[-1]["at"]}


def _rates(lab: Lab) -> Figures:
    return figures_in(lab.guest.run(_command(lab, WRITERS[0], "rates"), timeout=1800).output)


def measure(kernel: str) -> Iterator[tuple[str, Figures]]:
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, Guest(
            "bench", kernel=kernel, icount=True,
            pmem=[Pmem(Path(scratch, one), 128 << 20) for one in REPLICAS]) as guest:
        lab = Lab(guest, [*REPLICAS, *WRITERS])
        lab.serve({one: dax.path for one, dax in zip(REPLICAS, guest.dax)})
        runs = [figures_in(guest.run(_command(lab, WRITERS[0], "fill"), timeout=1800).output)
                for _ in range(RUNS)]
        for figures in runs:
            figures |= _rates(lab)
            figures["share"] = figures["one"] / figures["plain"]
        lab.shape(GIGABIT)
        writer = _Pulse(lab, WRITERS[0])
        writer.watch(0, 3, linger=0)
        for run, figures in enumerate(runs):
            standby = _Pulse(lab, WRITERS[(run + 1) % 2])
            figures |= _replica_goes_and_returns(lab, writer, REPLICAS[run % 3])
            figures |= _writer_dies(lab, writer, standby)
            writer = standby
            say(f"{kernel} {name(run)}: " + ", ".join(
                f"{one.key} {one.form.format(figures[one.key])}" for one in FIGURES))
            yield name(run), figures
