# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Run 1,000 QPs of mixed traffic over a lossy link on two CPUs, and verify every byte."""

import argparse
import tempfile
from pathlib import Path

from harness.guest import Guest, Pmem
from harness.host import BUILD, echo

# Setting up, and finishing the rounds that are under way when the time is over.
MARGIN_SECONDS = 900


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    minutes = parser.parse_args().minutes
    if not 0 < minutes <= 10_000:
        parser.error("--minutes must be above 0, and at most 10000")
    seconds = max(round(minutes * 60), 1)
    limit = seconds + MARGIN_SECONDS
    with (tempfile.TemporaryDirectory(dir=BUILD) as scratch,
          Guest("soak", pmem=[Pmem(Path(scratch, "nvdimm"))]) as guest):
        guest.run(["env", f"RXE_SOAK_SECONDS={seconds}", "tools/testing/selftests/rxe/run.py",
                   f"--timeout={limit}", "soak"], timeout=2 * limit, echo=echo)


if __name__ == "__main__":
    main()
