# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""`make run` and `make shell`: one guest, described by make's variables."""

import contextlib
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import build
from .guest import Guest, Pmem
from .host import BUILD, CHECKOUT, Failure, echo, number_setting, say, setting


def parse_size(text: str) -> int:
    found = re.fullmatch(r"(\d+) ?(?:([KMGT])i?)?B?", text, re.IGNORECASE)
    if not found:
        raise Failure(f"'{text}' is not a size such as 512M or 4GiB")
    return int(found[1]) << 10 * " KMGT".index((found[2] or " ").upper())


@contextlib.contextmanager
def described_guest(qemu_args: Sequence[str] = ()) -> Iterator[Guest]:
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
                   module_args=setting("MODULE_ARGS").split(),
                   qemu_args=qemu_args) as guest:
            yield guest


def run() -> int:
    if not (command := setting("CMD")):
        raise Failure("say what to run: make run CMD='rdma link'")
    timeout = number_setting("TIMEOUT", 1800)
    with described_guest() as guest:
        return guest.run(["bash", "-c", command], timeout, check=False,
                         echo=echo).status or 0


def shell() -> int:
    if not sys.stdin.isatty():
        raise Failure("make shell needs a terminal; try make run CMD='...'")
    say("booting; `exit` ends the guest")
    columns, rows = os.get_terminal_size(sys.stdin.fileno())
    try:
        with described_guest(["-chardev", "stdio,id=terminal,signal=off", "-device",
                              "virtconsole,chardev=terminal"]) as guest:
            guest.run([CHECKOUT / "scripts/guest/disk.sh"])
            guest.run("exec </dev/hvc0 >/dev/hvc0 2>&1; "
                      f"stty rows {rows} columns {columns}; "
                      f"TERM={shlex.quote(setting('TERM', 'linux'))} "
                      "bash -i", timeout=None, check=False)
    finally:
        # QEMU was killed with the terminal raw.
        os.system("stty sane")
    return 0
