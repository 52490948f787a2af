# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make test` and its relatives: stages, run side by side, and their summary."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from . import apt, kernels, runners
from .host import LOGS, echo, jobs, setting

_SWITCHES_OFF = "batching=N same_device_path=N"
# The closing lines of run.py, pytest and ctest.
_KTAP_TOTALS = re.compile(r"# Totals: pass:(\d+) fail:(\d+) skip:(\d+)")
_PYTEST_TOTALS = re.compile(r"=+ \d+ .* in [\d.]+s")
_CTEST_TOTALS = re.compile(r"\d+% tests passed, (\d+) tests failed out of (\d+)")
_FAILED_TEST = re.compile(r"(?:# Failed:|FAILED|ERROR) (\S+)")


@dataclass
class Stage:
    """One target of the harness, in a process of its own."""

    title: str
    target: str
    variables: Mapping[str, str] = field(default_factory=dict)
    status: int | None = None
    seconds: float = 0
    counts: Counter[str] = field(default_factory=Counter)
    failed_tests: list[str] = field(default_factory=list)

    def run(self) -> None:
        start = time.monotonic()
        with (LOGS / f"{self.title.replace(' ', '-')}.log").open("w", buffering=1) as log, \
                subprocess.Popen(
                    ["setpriv", "--pdeathsig", "TERM", sys.executable, "-um", "harness",
                     self.target], env={**os.environ, "PYTHONUNBUFFERED": "1", **self.variables},
                    stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                    text=True, errors="replace") as process:
            for line in process.stdout or ():
                log.write(line)
                echo(f"[{self.title}] {line}")
                self._count(line)
        self.status, self.seconds = process.returncode, time.monotonic() - start

    def _count(self, line: str) -> None:
        if found := _KTAP_TOTALS.match(line):
            self.counts.update(dict(zip(("passed", "failed", "skipped"), map(int, found.groups()))))
        elif found := _CTEST_TOTALS.match(line):
            self.counts.update(failed=int(found[1]), passed=int(found[2]) - int(found[1]))
        elif _PYTEST_TOTALS.match(line):
            for number, word in re.findall(r"(\d+) (passed|failed|skipped|error)", line):
                self.counts["failed" if word == "error" else word] += int(number)
        elif found := _FAILED_TEST.match(line):
            self.failed_tests.append(found[1])


def _totals(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped"))


def _summarise(stages: Sequence[Stage], seconds: float) -> None:
    total: Counter[str] = Counter()
    print()
    for stage in stages:
        verdict = {None: "not run", 0: "ok"}.get(stage.status, "FAILED")
        print(f"{stage.title:28} {verdict:7} {stage.seconds:5.0f} s  "
              f"{_totals(stage.counts) if stage.counts else ''}".rstrip())
        for name in stage.failed_tests:
            print(f"    {name}")
        total += stage.counts
        if stage.status and not stage.counts["failed"]:
            total["failed"] += 1
    print(f"{seconds / 60:.1f} minutes; each stage's output is in {LOGS}\n{_totals(total)}")


def _run_together(stages: Sequence[Stage]) -> bool:
    interrupted = threading.Event()

    def work(stage: Stage) -> None:
        if not interrupted.is_set():
            stage.run()

    pool = ThreadPoolExecutor(min(jobs(), 4))
    try:
        list(pool.map(work, stages))
    finally:
        interrupted.set()
        pool.shutdown(wait=False)
    return not any(stage.status for stage in stages)


def _run(stages: list[Stage]) -> int:
    """Set up and build for the stages' kernels, and then run the stages."""
    start = time.monotonic()
    apt.install_host_packages()
    LOGS.mkdir(parents=True, exist_ok=True)
    names = dict.fromkeys(stage.variables.get("KERNEL", kernels.DEFAULT) for stage in stages)
    phases = [[Stage("root", "root"), Stage("kit", "kit"),
               *(Stage(f"kernel {name}", "kernel", {"KERNEL": name}) for name in names)],
              [Stage("build tools", "tools"),
               *(Stage(f"build {name}", "build", {"KERNEL": name, "TARGET": "module"})
                 for name in names)],
              stages]
    passed = all(map(_run_together, phases))
    _summarise([stage for phase in phases for stage in phase], time.monotonic() - start)
    return not passed


def _on(kernel: str, note: str = "", **variables: str) -> list[Stage]:
    return [Stage(f"{kind} {kernel} {note}".strip(), kind, {"KERNEL": kernel, **variables})
            for kind in ("selftests", "scenarios")]


def _on_host() -> list[Stage]:
    return [Stage("lint", "lint"), Stage("host tests", "host-tests")]


def _by_name(name: str) -> int:
    kind, _, rest = name.partition("/")
    runner = {"host": runners.host_tests, "scenarios": runners.scenario_tests}.get(kind)
    if not runner:
        return runners.selftests()
    os.environ["TEST"] = rest
    return runner()


def test() -> int:
    if name := setting("TEST"):
        return _by_name(name)
    if setting("KERNEL"):
        return _run(_on(kernels.chosen()))
    return _run([*_on(kernels.DEFAULT), *_on_host()])


def test_all() -> int:
    return _run([*_on_host(),
                 *(stage for name in kernels.SUITES for stage in _on(name, RXE_SLOW="1")),
                 *(_on(name, "switches off", MODULE_ARGS=_SWITCHES_OFF)[0]
                   for name in kernels.SUITES)])


def test_debug() -> int:
    os.environ["KERNEL"] = "debug"
    return test()


def test_install() -> int:
    return _by_name("scenarios/install.py or service.py")
