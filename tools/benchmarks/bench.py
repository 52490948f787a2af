# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Our driver's cost beside stock's and kernel TCP's, in guest instructions per operation."""

import argparse
import json
import math
import re

from benchmarks import (bench_congestion, bench_disk, bench_etcd, bench_log, bench_nbd,
                        bench_report, bench_rows, bench_wall)
from benchmarks.bench_links import LINKS, VETH
from benchmarks.bench_rows import Figures, Row
from harness import kernels
from harness.guest import Guest
from harness.host import BUILD, Failure, locked, say, setting

STORE = BUILD / "bench.json"
_LINKS = [link.name for link in LINKS if link != VETH]
IDLE_QPS = 500
IDLE_SECONDS = 100
IDLE = f"""
import time, pyverbs.cq, pyverbs.device, pyverbs.pd, pyverbs.qp, pyverbs.addr, pyverbs.enums as e
def kernel_bytes():
    info = dict(line.split()[:2] for line in open("/proc/meminfo"))
    return 1024 * (int(info["SUnreclaim:"]) + int(info["VmallocUsed:"]))
def switches():
    start = time.monotonic()
    before = [int(line.split()[1]) for line in open("/proc/stat") if line.startswith("ctxt")]
    time.sleep({IDLE_SECONDS})
    after = [int(line.split()[1]) for line in open("/proc/stat") if line.startswith("ctxt")]
    return (after[0] - before[0]) / (time.monotonic() - start)
context = pyverbs.device.Context(name="rxe0")
pd, cq = pyverbs.pd.PD(context), pyverbs.cq.CQ(context, 16)
quiet, used = switches(), kernel_bytes()
shape = pyverbs.qp.QPInitAttr(qp_type=e.IBV_QPT_RC, scq=cq, rcq=cq, cap=pyverbs.qp.QPCap(16, 16))
qps = [pyverbs.qp.QP(pd, shape) for _ in range({IDLE_QPS})]
for index, qp in enumerate(qps):
    attr = pyverbs.qp.QPAttr()
    route = pyverbs.addr.GlobalRoute(dgid=context.query_gid(1, 1), sgid_index=1)
    attr.ah_attr = pyverbs.addr.AHAttr(port_num=1, is_global=1, gr=route)
    attr.dest_qp_num, attr.path_mtu, attr.timeout = qps[index ^ 1].qp_num, e.IBV_MTU_1024, 14
    attr.max_rd_atomic = attr.max_dest_rd_atomic = 16
    qp.to_rts(attr)
print("idle", (kernel_bytes() - used) / len(qps), quiet, switches())
"""


def idle(guest: Guest) -> Figures:
    """What connected queue pairs cost while they do nothing."""
    words = guest.run(["python3", "-c", IDLE], timeout=900).output.rpartition("idle")[2].split()
    return dict(zip(("bytes", "switches_without", "switches"), map(float, words), strict=True))


def store(known: bench_report.Results, key: str, name: str, figures: Figures) -> None:
    """Another run may be storing other rows."""
    with locked(STORE):
        known.update(json.loads(STORE.read_text()) if STORE.exists() else {})
        known.setdefault(key, {})[name] = figures
        STORE.write_text(json.dumps(known))


def counted(kernel: str, driver: str, rows: list[Row], whole: bool, runs: int,
            known: bench_report.Results) -> None:
    key = f"{kernel} {driver}"
    rows = [row for row in rows if row.stock or driver != "stock"]
    for guest, row in bench_rows.in_guests(kernel, driver, rows):
        if whole and row is rows[0]:
            store(known, key, "idle", idle(guest))
        try:
            figures = bench_rows.median(guest, row, runs)
        except Failure as failure:
            # One driver's refusal is a result: the table shows a gap.
            if not re.search(r"ended with status \d+:", str(failure)):
                raise
            say(f"{kernel} {driver} {row.name}: {str(failure).splitlines()[-1]}")
            figures = {"ns_per_op": math.nan}
        store(known, key, row.name, figures)
        cost = figures["ns_per_op"]
        stock = known.get(f"{kernel} stock", {}).get(row.name) if driver == "ours" else None
        say(f"{kernel} {driver:5} {row.name:22} {cost:11,.0f}"
            + (f" ({figures['least']:,.0f} to {figures['most']:,.0f})"
               if figures.get("least") != figures.get("most") else "")
            + (f"  {stock['ns_per_op'] / cost:5.2f}x stock" if stock else "")
            + (f" (floor {row.floor:g}x)" if stock and row.floor else ""))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=", description=__doc__,
        epilog="KERNEL, DRIVER (default: both) and MODULE_ARGS choose the guests. A ratio uses "
               f"stock's latest figure in build/{STORE.name}. Rows: "
               + " ".join([*(row.name for row in bench_rows.ROWS if row.link == VETH),
                           *(path.name for path in bench_congestion.PATHS)])
               + f". A driver or tcp row also runs as LINK-ROW, on: {' '.join(_LINKS)}")
    parser.add_argument("rows", nargs="*", help="names or groups (driver, tcp, library, methods, "
                        "scale, loss, congestion, disk, log, etcd, nbd, wall, or a link), with * "
                        "as a wildcard; without any, everything")
    parser.add_argument("--docs", action="store_true",
                        help="rewrite the figures and the plot of "
                             "Documentation/driver/performance.md")
    parser.add_argument("--stored", action="store_true",
                        help="measure only the rows named, and report the rest as last measured")
    parser.add_argument("--runs", type=int, choices=range(1, 100, 2), metavar="ODD", default=1,
                        help="take the median of this many runs of each row with NICs")
    given = parser.parse_args()
    if given.docs and (given.rows or setting("DRIVER")) and not given.stored:
        parser.error("--docs measures everything, unless --stored is given")
    if "log" in given.rows:
        given.rows.append("etcd")  # Its figures stand in the log's table.
    whole = not given.rows and not given.stored
    paths = bench_congestion.choose(["*"] if whole else given.rows)
    rows = bench_rows.choose(["*"] if whole else [
        one for one in given.rows
        if one not in ("disk", "log", "etcd", "nbd", "wall")
        and not bench_congestion.choose([one])])
    kernel = kernels.chosen()
    known: bench_report.Results = json.loads(STORE.read_text()) if STORE.exists() else {}
    drivers = [setting("DRIVER")] if setting("DRIVER") else ["stock", "ours"]
    for driver in drivers:
        if rows:
            counted(kernel, driver, rows, whole, given.runs, known)
        # Stock takes minutes for each path.
        if paths and (driver == "ours" or not whole):
            for name, figures in bench_congestion.measure(kernel, driver, paths):
                store(known, f"{kernel} {driver}", name, figures)
    for group, measure in (("disk", bench_disk.measure), ("log", bench_log.measure),
                           ("etcd", bench_etcd.measure), ("nbd", bench_nbd.measure)):
        if (whole or group in given.rows) and "ours" in drivers:
            for name, figures in measure(kernel):
                store(known, f"{kernel} ours", name, figures)
    if whole or "wall" in given.rows:
        for driver, results in bench_wall.measure(kernel, drivers).items():
            for name, figures in results.items():
                store(known, f"{kernel} {driver}", name, figures)
    if given.docs:
        bench_report.rewrite(known)
    if whole or given.stored:
        print("\n\n".join(f"{name}\n\n{table}" for name, table
                          in bench_report.tables(known, kernel).items()))


if __name__ == "__main__":
    main()
