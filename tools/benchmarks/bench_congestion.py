# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Goodput over slow, shared and long paths, in guest time."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from benchmarks import bench_rows
from benchmarks.bench_links import ROUTED
from benchmarks.bench_rows import Figures
from harness.host import say

OPERATIONS = "write", "read"
_SLOW = "tbf rate 100mbit burst 4k limit 1m"
_OWN = "tc qdisc %s dev routed$end"
_ROUTERS = "tc -n router qdisc %s dev port$end"


@dataclass(frozen=True)
class Path:
    name: str
    title: str
    options: str
    place: str
    qdiscs: tuple[str, ...]
    # A queue that counts packets needs them cut. Elsewhere the one CPU would become the limit.
    batches: str = "off"


def _qps(count: int) -> str:
    return f"{count} QP{'s' * (count > 1)}"


_BOTTLENECK = _ROUTERS, (_SLOW, "pfifo limit 200")
_LONG = _ROUTERS, ("netem delay 10ms limit 100000",), "on"
PATHS = [
    *(Path(f"own-{qdisc}-{count}", f"Our own 100 Mbit/s link behind {qdisc}, {_qps(count)}",
           f"--qps {count}", _OWN, (_SLOW, qdisc))
      for qdisc in ("fq_codel", "pfifo") for count in (1, 8, 64)),
    *(Path(f"remote-{count}", f"A remote 100 Mbit/s bottleneck, {_qps(count)}", f"--qps {count}",
           *_BOTTLENECK) for count in (1, 2, 8, 32)),
    Path("remote-tcp", "The same, 1 QP beside a TCP flow", "--tcp", *_BOTTLENECK),
    Path("long", "20 ms round trip, 1 MiB operations", "--size 1048576", *_LONG),
    Path("long-1", "The same with `max_rd_atomic` 1", "--size 1048576 --credits 1", *_LONG),
]


def choose(patterns: list[str]) -> list[Path]:
    return [path for path in PATHS
            if any(one == "congestion" or fnmatchcase(path.name, one) for one in patterns)]


def measure(kernel: str, driver: str, paths: list[Path]) -> Iterator[tuple[str, Figures]]:
    with bench_rows.counting_guest(kernel, driver) as guest:
        ROUTED.plug_in(guest)
        for path in paths:
            steps = [f"{path.place % 'add'} {where} {qdisc}"
                     for where, qdisc in zip(("root handle 1:", "parent 1:"), path.qdiscs)]
            steps.append(f"ethtool -K routed$end tx-udp-segmentation {path.batches}")
            for operation in OPERATIONS:
                guest.run(f"for end in 0 1; do {' && '.join(steps)} || exit; done")
                figures = bench_rows.figures_in(guest.run(
                    "PYTHONPATH=tools/testing/selftests/rxe python3 "
                    f"tools/benchmarks/bench_flows.py {operation} {path.options}",
                    timeout=1800).output)
                guest.run(f"for end in 0 1; do {path.place % 'delete'} root; done")
                say(f"{kernel} {driver:5} {path.name:16} {operation:5} "
                    + "  ".join(f"{key} {value:.3g}" for key, value in figures.items()))
                yield f"{path.name}-{operation}", figures
