# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where the instructions of a benchmark row go, by module and by function."""

import argparse
import re
from collections import Counter

from benchmarks import bench_rows
from harness import kernels
from harness.host import setting

# Several timers, since one alone can fall in step with the operations.
PERIODS = (170003, 190027, 211007, 239017)
# Where a guest waits for its NICs.
IDLE = ("default_idle", "pv_native_safe_halt", "native_safe_halt")


def profile(guest: bench_rows.CountingGuest, row: bench_rows.Row, samples: int, lines: int) -> None:
    cost = bench_rows.median(guest, row, 1)["ns_per_op"]
    events = ",".join(f"cpu-clock/period={period}/" for period in PERIODS)
    timed = bench_rows.run(
        guest, row, samples / sum(cost / period for period in PERIODS) / row.count,
        f"perf record -q -a -B -N --no-bpf-event -e {events} -k mono -o /tmp/perf --")
    report = guest.run(
        "perf report -i /tmp/perf --kallsyms /proc/kallsyms --stdio -q -F sample,dso,sym -t '|' "
        f"--time {timed['start_ns'] / 1e9:.6f},{timed['end_ns'] / 1e9:.6f}", timeout=900).output
    # Without --kallsyms perf names no function of the core kernel; with it, no module.
    homes = dict(re.findall(r" (\S+)\t(\S+)", guest.run("grep ' [tT] .*]' /proc/kallsyms").output))
    modules: Counter[str] = Counter()
    functions: Counter[str] = Counter()
    for count, module, symbol in re.findall(r"^ *(\d+) *\|(.*?) *\|\[.\] (.*?) *$", report, re.M):
        if symbol in IDLE:
            continue
        if module == "[kernel.kallsyms]":
            module = homes.get(symbol, "[kernel]")
        modules[module] += int(count)
        functions[f"{symbol[:70]}  {module}"] += int(count)
    total = modules.total()
    print(f"\n{row.name}: {cost:,.0f} instructions per operation; {total:,} samples")
    for table in (modules, functions):
        print()
        for name, hits in table.most_common(lines):
            print(f"{cost * hits / total:10,.0f} {hits / total:6.1%}  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="make profile ARGS=", description=__doc__,
        epilog="KERNEL, DRIVER and MODULE_ARGS choose the guest. Code that runs with interrupts "
               "off is charged to the function that turns them on again.")
    parser.add_argument("rows", nargs="*", default=["flush-64"], help="as for make bench")
    parser.add_argument("--samples", type=int, default=10000)
    parser.add_argument("--lines", type=int, default=50)
    given = parser.parse_args()
    rows = bench_rows.choose(given.rows)
    for guest, row in bench_rows.in_guests(kernels.chosen(), setting("DRIVER", "ours"), rows):
        profile(guest, row, given.samples, given.lines)


if __name__ == "__main__":
    main()
