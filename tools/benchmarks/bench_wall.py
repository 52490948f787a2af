# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Latency and bandwidth between two guests, by the host's clock."""

import contextlib
import statistics
from collections.abc import Iterator

from benchmarks import bench_rows
from benchmarks.bench_rows import Figures
from harness.guest import Guest, linked
from harness.host import Failure, say

ROUNDS = 7
SMALL = "--op write-flush --size 4K"
BULK = "--op write --size 64K --depth 8 --offset 1M"


@contextlib.contextmanager
def _pair(kernel: str, driver: str) -> Iterator[tuple[Guest, str]]:
    """A client, and the command that reaches its server."""
    with bench_rows.nvdimm() as pmem, linked(
            Guest("server", kernel=kernel, driver=driver, pmem=pmem, cpus=1),
            Guest("client", kernel=kernel, driver=driver, cpus=1)) as (server, client):
        server.spawn(f"rflush-bench --listen -s {server.address} --overwrite $RXE_DAX "
                     f"--allow {client.address}").wait_for("listening")
        yield client, f"rflush-bench --json --raw -s {server.address} --retransmit-after 1000"


def _round(client: Guest, bench: str) -> dict[str, Figures]:
    def run(options: str) -> Figures:
        return bench_rows.figures_in(client.run(f"{bench} {options}").output)

    results = {"latency": run(f"{SMALL} --count 500"), "bandwidth": run(f"{BULK} --count 200")}
    stream = client.spawn(f"exec {bench} {BULK} --count 10000000")
    results["beside-bulk"] = run(f"{SMALL} --count 40")
    if stream.status is not None:
        raise Failure(f"the bulk stream ended early:\n{stream.output}")
    stream.kill()
    return results


def measure(kernel: str, drivers: list[str]) -> dict[str, dict[str, Figures]]:
    """Each driver's medians. They take turns, so that the host's load falls on both alike."""
    rounds: dict[str, list[dict[str, Figures]]] = {driver: [] for driver in drivers}
    with contextlib.ExitStack() as stack:
        pairs = {driver: stack.enter_context(_pair(kernel, driver)) for driver in drivers}
        for _ in range(ROUNDS):
            for driver, pair in pairs.items():
                rounds[driver].append(latest := _round(*pair))
                say(f"{kernel} {driver:5} {latest['latency']['p50_ns'] / 1e6:5.2f} ms "
                    f"{latest['bandwidth']['mb_per_s']:5.1f} MB/s")
    return {driver: {work: {key: statistics.median(run[work][key] for run in runs)
                            for key in ("p50_ns", "p99_ns", "mb_per_s")} for work in runs[0]}
            for driver, runs in rounds.items()}
