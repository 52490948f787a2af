# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The benchmark's results as Markdown tables, and as the manual's figures."""

import json
import math
import re
from collections.abc import Callable, Iterable

from benchmarks import bench_disk, bench_etcd, bench_log, bench_nbd
from benchmarks.bench_congestion import OPERATIONS, PATHS
from benchmarks.bench_links import LINKS, VETH
from benchmarks.bench_rows import Figures, Row, choose
from harness import root
from harness.host import CHECKOUT, output

# By "KERNEL DRIVER", then by row.
Results = dict[str, dict[str, Figures]]
PAGE = CHECKOUT / "Documentation/driver/performance.md"
PLOTTED = "vm", "e1000e", "veth"


def _table(heads: list[str], lines: Iterable[list[str]]) -> str:
    text = "\n".join(f"| {' | '.join(cells)} |"
                     for cells in [heads, ["---"] + ["--:"] * (len(heads) - 1), *lines])
    return re.sub(r"\+?\bnan\b[%×]?", "–", text)


class _Kernel:
    """One kernel's results. What was not measured is NaN."""

    def __init__(self, known: Results, kernel: str) -> None:
        self._results = [known.get(f"{kernel} {driver}", {}) for driver in ("stock", "ours")]

    def both(self, row: str, key: str = "ns_per_op") -> list[float]:
        return [one.get(row, {}).get(key, math.nan) for one in self._results]

    def costs(self, row: str) -> list[str]:
        stock, ours = self.both(row)
        return [f"{stock:,.0f}", f"{ours:,.0f}", f"{stock / ours:.1f}×"]

    def growth(self, row: str, base: str) -> list[str]:
        return [f"{more / less - 1:+.1%}" for more, less in zip(self.both(row), self.both(base))]

    def scaled(self, row: str, key: str, unit: float, digits: int) -> list[str]:
        stock, ours = self.both(row, key)
        better = ours / stock if key == "mb_per_s" else stock / ours
        return [f"{stock / unit:,.{digits}f}", f"{ours / unit:,.{digits}f}", f"{better:.1f}×"]

    def link_lines(self, title: str, rows: list[Row | None]) -> list[list[str]]:
        """In thousands. A row that the link lacks is None."""
        costs = [self.both(row.name if row else "") for row in rows]
        tcp = [self.both(row.base if row else "")[1] for row in rows]
        lines = [[f"**{title}**", *(f"**{ours / 1e3:,.1f}**" for _, ours in costs)],
                 ["stock", *(f"{stock / 1e3:,.1f} ({stock / ours:.1f}×)" for stock, ours in costs)],
                 ["TCP", *(f"{cost / 1e3:,.1f}" for cost in tcp)]]
        return [[line[0], *("–" if "nan" in cell else cell for cell in line[1:])]
                for line in lines if not all("nan" in cell for cell in line[1:])]

    def links_table(self) -> str:
        works = _rows_on(VETH.name)
        alone = {row.options: row for row in choose(["driver"]) if row.one_device}
        return _table(["Link", *(row.title for row in works)], [
            *(line for link in LINKS
              for line in self.link_lines(link.title, [*_rows_on(link.name)])),
            *self.link_lines("within one device", [alone.get(row.options) for row in works])])

    def on_disk(self, medium: str, method: str) -> list[str]:
        return [f"{self.both(bench_disk.name(medium, method), key)[1]:,.{digits}f}"
                for key, digits in (("alone", 0), ("together", 0), ("flushes", 1),
                                    ("delayed_flushes", 1))]

    def of_log(self, figure: bench_log.Figure, name: Callable[[int], str]) -> list[str]:
        runs = sorted((self.both(name(run), figure.key)[1]
                       for run in range(bench_log.RUNS)), reverse=not figure.more_is_better)
        return [figure.title, *map(figure.form.format, (runs[0], runs[-1])), figure.goal]

    def through_nbd(self, medium: str, work: str) -> list[str]:
        return [f"{self.both(bench_nbd.name(medium, work), way)[1]:,.0f}" for way in bench_nbd.WAYS]

    def goodput(self, row: str) -> str:
        mbit, tcp, dead = (self.both(row, key)[1] for key in ("mbit", "tcp_mbit", "dead"))
        return f"{mbit:,.0f}" + f" (TCP {tcp:.0f})" * (tcp > 0) + f", {dead:.0f} dead" * (dead > 0)


def _rows_on(link: str) -> list[Row]:
    return [row for row in choose(["driver" if link == VETH.name else link])
            if "tcp" not in row.name and not row.one_device]


def tables(known: Results, kernel: str) -> dict[str, str]:
    one = _Kernel(known, kernel)
    drivers = ["Stock", "rxe-flush"]
    return {
        "links": one.links_table(),
        "congestion": _table(
            ["Goodput, Mbit/s", *map(str.upper, OPERATIONS)],
            ([path.title, *(one.goodput(f"{path.name}-{operation}") for operation in OPERATIONS)]
             for path in PATHS)),
        "methods": _table(["Work", *drivers, "Stock ÷ ours"], (
            [row.title, *one.costs(row.name)] for row in choose(["methods"]))),
        "disk": _table(
            ["4 KiB durable write", "1 QP", "16 QPs", "Device flushes a round",
             "The same, 1 ms away"],
            ([f"{medium}, {method}", *one.on_disk(medium, method)]
             for medium in bench_disk.MEDIA for method in bench_disk.METHODS)),
        "log": _table(["Three replicas, 20 MB", f"Worst of {bench_log.RUNS}", "Best", "Goal"],
                      (one.of_log(figure, group.name) for group in (bench_log, bench_etcd)
                       for figure in group.FIGURES)),
        "nbd": _table(
            ["4 KiB write", *bench_nbd.WAYS.values()],
            ([f"{medium}, {work}", *one.through_nbd(medium, work)]
             for medium in bench_nbd.MEDIA for work in bench_nbd.WORKS)),
        "library": _table(["Added to raw verbs", *drivers], (
            [row.title, *one.growth(row.name, row.base)] for row in choose(["library"]))),
        "scale": _table(["Change in cost", *drivers], (
            [row.title, *one.growth(row.name, row.base)] for row in choose(["scale"]))),
        "idle": _table(["500 idle QPs", *drivers], (
            [title, *(f"{value:,.{digits}f}" for value in one.both("idle", key))]
            for title, key, digits in (
                ("Kernel memory per QP, bytes", "bytes", 0),
                ("Context switches per second in the guest", "switches", 1),
                ("The same before the QPs were made", "switches_without", 1)))),
        "loss": _table(["Goodput, MB per guest second", *drivers, "Ours ÷ stock"], (
            [row.title, *one.scaled(row.name, "mb_per_s", 1, 1)] for row in choose(["loss"]))),
        "wall": _table(["Between two guests", *drivers, "Better by"], [
            ["4 KiB WRITE + FLUSH, median, ms", *one.scaled("latency", "p50_ns", 1e6, 2)],
            ["The same, 99th percentile", *one.scaled("latency", "p99_ns", 1e6, 2)],
            ["The same beside a bulk stream, median",
             *one.scaled("beside-bulk", "p50_ns", 1e6, 2)],
            ["64 KiB WRITE, 8 in flight, MB/s", *one.scaled("bandwidth", "mb_per_s", 1, 1)]]),
    }


def rewrite(known: Results) -> None:
    """Replace what stands between <!-- NAME --> and <!-- end -->, and draw the plot."""
    fresh = tables(known, "6.12")
    PAGE.write_text(re.sub(r"(<!-- (\S+) -->\n).*?(<!-- end -->)",
                           lambda found: f"{found[1]}\n{fresh[found[2]]}\n\n{found[3]}",
                           PAGE.read_text(), flags=re.DOTALL))
    one = _Kernel(known, "6.12")
    bars = {link.title: {row.title: [*one.both(row.name), one.both(row.base)[1]]
                         for row in _rows_on(link.name)}
            for link in LINKS if link.name in PLOTTED}
    output(root.inside(["python3", "tools/benchmarks/bench_plot.py",
                        PAGE.with_suffix(".svg"), json.dumps(bars)]))
