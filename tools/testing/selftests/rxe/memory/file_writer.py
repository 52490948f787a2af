# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Fill sparse DAX files with numbered records, each flushed, until the power is cut.

Each argument is SETUP:PLACEMENT:DISK, such as EXT4:PERSISTENT:/dev/pmem0. After each round,
in which every file gets one record, the count of finished rounds is printed.
"""

import signal
import sys
from dataclasses import replace
from random import Random

from kselftest.shell import run
from rig import filesystem, qp
from rig.case import Case
from rig.device import Access, Region
from rig.mapping import KIB, MIB

FILE_SIZE = 16 * MIB - 4 * KIB
STRIDE = 20_011
RECORD = 5000


def _open(case: Case, argument: str) -> tuple[Region, int]:
    name, placement, disk = argument.split(":")
    setup: filesystem.Setup = getattr(filesystem, name)
    if setup.type == "ext4":
        # Nothing but a FLUSH may commit the journal.
        setup = replace(setup, options=f"{setup.options},commit=3600")
    file = filesystem.Filesystem(setup, disk).sparse_file(FILE_SIZE)
    run("sync", "--file-system", str(file.path))
    return case.durable(file, access=Access.DURABLE | Access.ON_DEMAND), getattr(qp, placement)


def main() -> None:
    case = Case()
    files = [_open(case, argument) for argument in sys.argv[1:]]
    local = case.ram(device=case.initiator)
    requester, _ = case.pair(qp.Settings(timeout=18))
    for number in range(FILE_SIZE // STRIDE):
        source = local.store(0, Random(number).randbytes(RECORD))
        for region, placement in files:
            span = region.span(number * STRIDE, RECORD)
            requester.write(source, span)
            requester.flush(span, placement)
        case.assert_succeed(requester, 2 * len(files))
        print(f"flushed {number + 1} of {RECORD} bytes every {STRIDE}", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
