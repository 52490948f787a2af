# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make run` and `make shell`: one guest, described by make's variables."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import build, session
from .guest import Guest, Pmem
from .host import BUILD, CHECKOUT, Failure, number_setting, say, setting
from .options import parse_size


@contextlib.contextmanager
def described_guest() -> Iterator[Guest]:
    build.chosen_tools()
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        size = setting("NVDIMM", "256M")
        size_bytes = 0 if size == "none" else parse_size(size)
        driver = setting("DRIVER", "ours")
        with Guest(driver=None if driver == "none" else driver,
                   cpus=number_setting("CPUS", 2),
                   memory_mib=parse_size(setting("MEMORY", "2G")) >> 20,
                   icount=setting("ICOUNT", "0") != "0",
                   pmem=[Pmem(Path(scratch, "nvdimm"), size_bytes)]
                   if size_bytes else [],
                   disks=[Path(scratch, "disk")],
                   kernel_args=setting("KERNEL_ARGS").split(),
                   module_args=setting("MODULE_ARGS").split()) as guest:
            yield guest


def run() -> int:
    if not (command := setting("CMD")):
        raise Failure("say what to run: make run CMD='rdma link'")
    timeout = number_setting("TIMEOUT", 1800)
    with described_guest() as guest:
        return session.run([guest], ["bash", "-c", command], timeout)


def shell() -> int:
    if not sys.stdin.isatty():
        raise Failure("make shell needs a terminal; try make run CMD='...'")
    say("booting; `exit` ends the guest")
    with described_guest() as guest:
        guest.run([CHECKOUT / "scripts/guest/disk.sh"])
        session.run([guest], ["bash"], is_shell=True)
    return 0
