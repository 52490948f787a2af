# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Verify every byte of 1,000 QPs' traffic over a lossy link; then cut a replicated log's power;
then put a log on etcd through faults, on the real driver and in the simulator."""

import argparse
import random
import tempfile
from pathlib import Path

from harness.guest import Guest, Pmem
from harness.host import BUILD, echo, say
from scenarios.failover import log_failover
from scenarios.log import power_cuts, simulator

# Setting up, and finishing the rounds that are under way when the time is over.
MARGIN_SECONDS = 900


def traffic(folder: Path, seconds: int) -> None:
    limit = seconds + MARGIN_SECONDS
    with Guest("soak", pmem=[Pmem(folder / "nvdimm")]) as guest:
        guest.run(["env", f"RXE_SOAK_SECONDS={seconds}", "tools/testing/selftests/rxe/run.py",
                   f"--timeout={limit}", "soak"], timeout=2 * limit, echo=echo)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20,
                        help="of traffic; 0 leaves it out (default: %(default)s)")
    parser.add_argument("--cuts", type=int, default=50,
                        help="power cuts; 0 leaves them out (default: %(default)s)")
    parser.add_argument("--faults", type=int, default=200,
                        help="at least this many kills, pauses, partitions and cuts of a log on "
                             "etcd; 0 leaves them out (default: %(default)s)")
    parser.add_argument("--histories", type=int, default=100_000,
                        help="in the log's simulator; 0 leaves them out (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32),
                        help="chooses cuts, faults and histories (default: a new one)")
    given = parser.parse_args()
    if not 0 <= given.minutes <= 10_000 or min(given.cuts, given.faults, given.histories) < 0:
        parser.error("--minutes must be from 0 to 10000, and the counts at least 0")
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        if given.minutes:
            traffic(Path(scratch), max(round(given.minutes * 60), 1))
        if given.cuts:
            say(f"{given.cuts} power cuts, with --seed {given.seed}")
            power_cuts.survive(Path(scratch), given.cuts, given.seed)
            say(f"no acknowledged record was lost in {given.cuts} power cuts")
        if given.faults:
            say(f"{given.faults} faults, with --seed {given.seed}")
            log_failover.survive(Path(scratch), given.faults, given.seed)
    if given.histories:
        say(f"{given.histories} histories, with --seed {given.seed}")
        simulator.survive(given.histories, given.seed)


if __name__ == "__main__":
    main()
