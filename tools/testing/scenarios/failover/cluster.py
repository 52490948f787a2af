# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A log's programs, kept running in a lab. All that they print goes to a journal and a checker."""

import contextlib
import itertools
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from harness import build
from harness.guest import Guest, Pmem, Process
from harness.host import Failure, say, setting
from kselftest.waiting import Timeout, wait_until
from scenarios.failover import feed
from scenarios.failover.history import History, Record
from scenarios.failover.lab import ETCD, Event, Lab, events

WRITERS = "w1", "w2"
FOLLOWER = "follower"
# Three hold the log, and a move brings in the other. Their rings wrap at different places.
SERVERS = "dax1", "dax2", "disk1", "disk2"
RING_BYTES = 1 << 20
# In seconds. Only a log that is stuck can use it up.
PATIENCE = 240
_STALE_WRITER = 7
_UNREACHABLE = 3


@dataclass(frozen=True)
class Style:
    """How a writer is started."""

    method: str
    min_replicas: int


@dataclass
class Program:
    machine: str
    tag: str
    process: Process
    style: Style | None
    epoch: int = 0


def _record(event: Event) -> Record:
    return Record(event["sequence"], event["epoch"], event["data"])


class Cluster:
    def __init__(self, lab: Lab, programs: Path, journal: TextIO) -> None:
        self.lab = lab
        self.history = History()
        # Stock rxe has no rflush-powercut, so a cut is a kill; and it persists only by request.
        self.on_stock = lab.guest.driver == "stock"
        self.counts: Counter[str] = Counter()
        self.replicas = list(SERVERS[:3])
        self.styles = dict(zip(WRITERS, (Style("native", 1), Style("request", 2))))
        self.running: dict[str, Program] = {}
        # Nothing is started on these machines.
        self.down = {FOLLOWER, WRITERS[1]}
        self._programs = programs
        # On the debug kernel a flush, a connection or an answer from etcd can take seconds. So the
        # time-outs are this many times as long there, and the records trickle that much slower.
        self._scale = 5 if lab.guest.kernel == "debug" else 1
        self._journal = journal
        self._start = time.monotonic()
        self._numbers = itertools.count(1)
        self._printed: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._unfinished: dict[str, str] = {}
        self._by_tag: dict[str, Program] = {}
        self._last_set = set(self.replicas)
        self._memories = dict(zip(SERVERS, (
            f"{lab.guest.dax[0].path} --size {RING_BYTES}", f"{lab.guest.dax[1].path} --size 2M",
            f"/mnt/disk/1 --size {RING_BYTES}", "/mnt/disk/2 --size 3M")))

    def note(self, text: str) -> None:
        print(f"{time.monotonic() - self._start:7.2f} {text}", file=self._journal)

    def kill(self, machine: str) -> None:
        """The program is started again, unless its machine is down."""
        if program := self.running.pop(machine, None):
            program.process.kill()
            program.process.wait(PATIENCE, check=False)

    def signal(self, machine: str, number: int) -> None:
        if program := self.running.get(machine):
            program.process.kill(number)

    def until(self, done: Callable[[], object], what: str) -> None:
        def tend_and_check() -> object:
            self._tend()
            return done()

        try:
            wait_until(tend_and_check, what, PATIENCE)
        except Timeout as timeout:
            raise Failure(str(timeout)) from None

    def dwell(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end, "time to pass")

    def leader(self) -> Program:
        """The writer that took over last. It may have ended."""
        return self._by_tag[self.history.terms[max(self.history.terms)].tag]

    def standby(self) -> str:
        return next(name for name in WRITERS if name != self.leader().machine)

    def hurry(self) -> None:
        self.lab.guest.run(f": >{feed.HURRY}")

    def await_progress(self, above_epoch: int = 0) -> None:
        """Waits until a writer that is running, with a higher epoch than this, has appended."""
        self._tend()
        goal = self.history.last_promised + 4
        self.until(lambda: any(
            one.epoch > above_epoch and one is self.leader()
            and self.history.terms[one.epoch].acknowledged >= goal
            for one in self.running.values()), "appends")

    def operate(self, arguments: str, to_the_end: bool = True) -> list[Event]:
        """Runs an operator's command, to its end or to its first word on a replica.

        It is tried again while etcd is starting, or is too slow on a busy machine.
        """
        deadline = time.monotonic() + PATIENCE
        while True:
            process = self.lab.operate(f"{self.lab.coordinated(self.replicas)} "
                                       f"--replica-timeout {0.5 * self._scale} {arguments}")
            self.until(lambda: process.status is not None
                       or not to_the_end and '"server"' in process.output, f"'{arguments}'")
            self.note(f"{arguments}: {process.output.strip()}")
            if process.status != _UNREACHABLE or time.monotonic() > deadline:
                return events((process.wait() if process.status else process).output)

    def in_sync(self) -> set[str]:
        """The set that etcd has. Removals and catch-ups count only if they are seen here."""
        found = {self.lab.machine(event["server"]) for event in self.operate("info")
                 if event.get("in_set")}
        self.counts.update({"removals": len(self._last_set - found),
                            "catch-ups": len(found - self._last_set)})
        self._last_set = found
        return found

    def await_set(self, replicas: Sequence[str]) -> None:
        self.until(lambda: self.in_sync() == set(replicas), f"the set to be {replicas}")

    def settle(self, replicas: Sequence[str]) -> None:
        """The log must go on with these replicas. Checks each of them by itself, and trims."""
        self.await_progress()
        promised = self.history.last_promised
        self.await_set(replicas)
        readers = {name: self.lab.operate(f"{self.lab.plain([name])} read") for name in replicas}
        self.until(lambda: all(one.status is not None for one in readers.values()), "the readers")
        for name, reader in readers.items():
            self.history.audit(name, [*map(_record, events(reader.wait().output))], promised)
        self.until(lambda: self.history.last_shown >= promised, "the follower")
        self.history.trim(promised)
        self.operate(f"trim {promised}")

    def _command(self, machine: str, tag: str) -> str:
        lab = self.lab
        if machine == ETCD:
            return lab.etcd()
        if machine in SERVERS:
            return lab.server(machine, self._memories[machine],
                              f"{self._programs}/rdma_flush_server")
        client = lab.on(machine, f"{self._programs}/rdma_flush_client "
                                 f"{lab.coordinated(self.replicas)} --timeout {PATIENCE}")
        if machine == FOLLOWER:
            return f"{client} read --follow"
        style = self.styles[machine]
        method = "request" if self.on_stock else style.method
        return (f"python3 -IS {feed.__file__} {tag} {0.5 * self._scale} | {client} "
                f"--replica-timeout {self._scale} --lease {3 * self._scale} "
                f"--method {method} --min-replicas {style.min_replicas} append")

    def _launch(self, machine: str) -> None:
        tag = f"{machine}.{next(self._numbers)}"
        style = self.styles.get(machine)
        self.note(f"{tag} starts {style or ''}")
        process = self.lab.guest.spawn(self._command(machine, tag),
                                       lambda text: self._printed.put((tag, text)))
        self.running[machine] = self._by_tag[tag] = Program(machine, tag, process, style)

    def _tend(self) -> None:
        ended = [one for one in self.running.values() if one.process.status is not None]
        while not self._printed.empty():
            tag, text = self._printed.get()
            *lines, self._unfinished[tag] = (self._unfinished.get(tag, "") + text).split("\n")
            for line in lines:
                self._hear(self._by_tag[tag], line)
        for program in ended:
            if not (program.epoch and program.process.status == _STALE_WRITER):
                raise Failure(f"{program.tag} ended with status {program.process.status}:\n"
                              f"{program.process.output[-2000:]}")
            self.counts["writers replaced alive"] += 1
            del self.running[program.machine]
        for machine in ETCD, *SERVERS, *WRITERS, FOLLOWER:
            if machine not in self.running and machine not in self.down:
                self._launch(machine)

    def _hear(self, program: Program, line: str) -> None:
        [event] = events(f"{line}\n") or [{}]
        self.note(f"{program.tag}: {line[:60 if 'data' in event else None]}")
        if "data" in event:
            self.history.show(_record(event))
            self.counts["bytes"] += len(event["data"])
        elif "next" in event:
            program.epoch = event["epoch"]
            self.counts["failovers"] += bool(self.history.terms)
            self.history.take_over(program.epoch, event["next"], program.tag)
        elif "acknowledged" in event:
            self.history.acknowledge(program.epoch, event["acknowledged"])


@contextlib.contextmanager
def running_cluster(folder: Path, programs: Path = build.PROGRAMS) -> Iterator[Cluster]:
    """The journal stays if the run fails."""
    with Guest("failover", driver=setting("DRIVER", "ours"), disks=[folder / "failover-disk"],
               pmem=[Pmem(folder / name, 32 << 20) for name in SERVERS[:2]]) as guest:
        guest.run("scripts/guest/disk.sh")
        lab = Lab(guest, [*SERVERS, *WRITERS, FOLLOWER])
        if guest.driver != "stock":
            guest.run(" && ".join(f"rflush-powercut watch {name}" for name in SERVERS))
        path = guest.console.with_suffix(".journal")
        with path.open("w", buffering=1) as journal:
            try:
                cluster = Cluster(lab, programs, journal)
                cluster.hurry()
                cluster.await_progress()
                cluster.down.clear()
                yield cluster
            except BaseException:
                say(f"each fault, and all that the programs printed, is in {path}")
                raise
        path.unlink()
