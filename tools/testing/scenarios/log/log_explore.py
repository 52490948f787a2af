# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The log under `rflush-powercut explore`: it passes, and fails with a flush left out."""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from harness.guest import Guest, Pmem
from harness.host import echo
from scenarios.log.droppable import build_mutant

WORKLOAD = "rflush-log-workload"
METHODS = "native", "request"
PHASES = ("create", "append", "wrap", "trim", "takeover", "takeover-of-trim",
          "takeover-of-creation", "lagging", "blank")
ON_DISK = ("wrap", "native"), ("wrap", "request"), ("takeover-of-trim", "request")

# Each place that flushes, as droppable.Steps. The log never reaches the server's batching of flush
# requests: once a connection has stored a word, each write waits for the flush request before it.
# simulator.py leaves out a takeover's flushes of the inherited magic and lineage. A cut cannot
# show the first: the magic shares a line with the lineage's word, whose flush then saves both.
UNLESS_DROPPED = "if (KEPT) {{ {} }}"
FLUSHES = {
    "commit-data": ("client/connection.cpp",
                    "add_flush(impl, {offset, data.size()}, placement, method);", UNLESS_DROPPED),
    "commit-word": ("client/connection.cpp",
                    "finish_with_flush(impl, {word.offset, sizeof(value)}, placement, method)",
                    "KEPT ? {} : impl.ring()"),
    "records": ("client/connection.cpp",
                "finish_with_flush(*impl_, {offset, data.size()}, placement, method)",
                "KEPT ? {} : impl_->ring()"),
    "mark": ("log/core/fencing.cpp",
             "script.push_back({Kind::flush, {magic_offset, sizeof(Le64)}});", UNLESS_DROPPED),
    "claim": ("log/core/fencing.cpp",
              "script.push_back({Kind::flush, {claim_offset, sizeof(Le64)}});", UNLESS_DROPPED),
    "inherited-word": ("log/core/fencing.cpp", "\n    script.push_back(commit_of_state(header));",
                       "\n" + UNLESS_DROPPED),
    "server-data": ("server/requests.cpp", "memory.persist({request.offset, request.length});",
                    "if (KEPT || request.type != Type::commit) {{ {} }}"),
    "server-flush": ("server/requests.cpp", "memory.persist({request.offset, request.length});",
                     "if (KEPT || request.type != Type::flush) {{ {} }}"),
    "server-word": ("server/requests.cpp", "memory.persist({request.word, sizeof(std::uint64_t)});",
                    UNLESS_DROPPED),
    "worker-data": ("server/answers.cpp", "job.unsynced.push_back({first.offset, first.length});",
                    "if (KEPT || first.type != Type::commit) {{ {} }}"),
    "worker-flush": ("server/answers.cpp", "job.unsynced.push_back({first.offset, first.length});",
                     "if (KEPT || first.type != Type::flush) {{ {} }}"),
    "worker-word": ("server/disk_worker.cpp",
                    "job.unsynced = {{request->word, sizeof(std::uint64_t)}};", UNLESS_DROPPED),
}
DAMAGED_RECORD = r"record \d+ .*damaged"
LOST = "acknowledged records are lost"
# The flush, where it is missed, and the check's complaint.
MUTANTS = [
    ("commit-data", "dax", "append", "native", DAMAGED_RECORD),
    ("commit-word", "dax", "append", "native", LOST),
    *(mutant for method in METHODS for mutant in [
        ("records", "dax", "wrap", method, DAMAGED_RECORD),
        ("records", "dax", "lagging", method, DAMAGED_RECORD),
        ("mark", "dax", "create", method, "holds something else"),
        ("claim", "dax", "takeover", method, "its epoch is damaged"),
        ("inherited-word", "dax", "takeover-of-trim", method, "its commit word is damaged")]),
    ("server-data", "dax", "append", "request", DAMAGED_RECORD),
    ("server-flush", "dax", "wrap", "request", DAMAGED_RECORD),
    ("server-word", "dax", "append", "request", LOST),
    ("worker-data", "disk", "append", "request", DAMAGED_RECORD),
    ("worker-flush", "disk", "wrap", "request", DAMAGED_RECORD),
    ("worker-word", "disk", "append", "request", LOST),
]

Event = dict[str, Any]
_FOLDERS = itertools.count()


@contextlib.contextmanager
def watched_guest(folder: Path) -> Iterator[Guest]:
    with Guest(pmem=[Pmem(folder / name, 32 << 20) for name in "ab"],
               disks=[folder / "disk"]) as guest:
        guest.run("scripts/guest/disk.sh && rflush-powercut watch rxe1")
        yield guest


@contextlib.contextmanager
def explorer(guest: Guest, medium: str, *program: str | Path) -> Iterator[Callable[..., Event]]:
    """Starts the workload. Gives a function that explores a phase, and returns the verdict."""
    folder = f"/run/log-{next(_FOLDERS)}"
    memories = ([dax.path for dax in guest.dax] if medium == "dax" else
                [f"/mnt/disk/{Path(folder).name}{name}" for name in "ab"])

    def order(fifo: str, line: str) -> str:
        return (f"cd {folder} && echo {line} >{fifo} && read -r answer <answers && "
                'echo "$answer" && [ "$answer" = ok ]')

    def explore(phase: str, method: str, *options: str) -> Event:
        start = time.monotonic()
        output = guest.run(["rflush-powercut", "--json", "explore", "rxe1", "--settle", "0",
                            "--reset", order("orders", f"reset {phase} {method}"),
                            "--run", order("go", "run"), "--check", order("orders", "check"),
                            *options], timeout=1800, check=False).output
        events = {event["event"]: event for event in map(json.loads, output.splitlines())}
        assert events.keys() <= {"passed", "explored", "failed", "lost", "replay"}, output
        verdict: Event = events.get("failed") or events["explored"]
        echo(f"{medium}, {phase}, {method}: " + (
            "{points} points, {cuts} cuts" if verdict["event"] == "explored" else
            "point {point}, {where}: {output}").format(**verdict) +
             f" ({time.monotonic() - start:.0f} s)\n")
        return verdict

    workload = guest.spawn([*program, folder, *memories])
    workload.wait_for("ready")
    yield explore
    workload.kill()
    workload.wait(check=False)


def test_the_log_survives_a_sample_of_cuts(tmp_path):
    with watched_guest(tmp_path) as guest:
        for medium, runs in (("dax", itertools.product(PHASES, METHODS)), ("disk", ON_DISK)):
            with explorer(guest, medium, WORKLOAD) as explore:
                for seed, run in enumerate(runs, 1):
                    verdict = explore(*run, "--sample", "2", "--states", "2", "--seed", str(seed))
                    assert verdict["event"] == "explored", verdict


@pytest.mark.slow
@pytest.mark.parametrize(("medium", "runs"), [
    *(pytest.param("dax", [(phase, method) for phase in PHASES], id=method) for method in METHODS),
    pytest.param("disk", ON_DISK, id="disk")])
def test_the_log_survives_a_cut_at_every_point(tmp_path, medium, runs):
    with watched_guest(tmp_path) as guest, explorer(guest, medium, WORKLOAD) as explore:
        for run in runs:
            verdict = explore(*run)
            assert verdict["event"] == "explored", verdict


@pytest.mark.slow
def test_the_log_needs_each_of_its_flushes(tmp_path):
    assert {flush for flush, *_ in MUTANTS} == FLUSHES.keys()
    program = build_mutant(WORKLOAD, "tools/rflush", FLUSHES)
    missed = []
    with watched_guest(tmp_path) as guest:
        for medium, method in itertools.product(("dax", "disk"), METHODS):
            with explorer(guest, medium, "env", "DROP=nothing", program) as explore:
                assert explore("wrap", method, "--sample", "2")["event"] == "explored"
        for flush, medium, phase, method, complaint in MUTANTS:
            echo(f"without {flush}: ")
            with explorer(guest, medium, "env", f"DROP={flush}", program) as explore:
                verdict = explore(phase, method)
            if not (verdict.get("bytes_lost") and re.search(complaint, verdict["output"])):
                missed.append((flush, method, verdict))
    assert not missed
